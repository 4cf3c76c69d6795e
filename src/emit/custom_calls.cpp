// Writes a call of a custom operator as ExecuTorch's exporter does: as one of its out variant.
#include "base/check.h"
#include "base/elements.h"
#include "base/overloaded.h"
#include "emit/graph_writer.h"
#include "graph/evaluate.h"

namespace taper::emit {

using pte::ValueId;

ValueId GraphWriter::add_number(NodeId id, const Origins& origins) {
  if (const auto* known = node(id).op.as<prim::SizeValue>())
    return sizes_.slot(known->size, origins);
  if (node(id).is_constant && node(id).type.dtype == DType::Int64)
    return out_.add_integer(widen<int64_t>(evaluate_constant(*graph_, id))[0]);
  const ValueId source = slot(id);
  const ValueId number = out_.add_value(int64_t{0});
  out_.call("aten::_local_scalar_dense", {source, number}, origins);
  return number;
}

ValueId GraphWriter::add_custom_argument(const CustomCall& call, size_t position,
                                         const Node& current) {
  const auto as_kernel_argument = [&](const KernelArgument& argument) {
    return add_argument(argument, current.origins);
  };
  const Overloaded writers{
      [&](const auto& literal) { return as_kernel_argument(literal); },
      [&](CustomCall::TensorOperand tensor) { return slot(current.operands[tensor.index]); },
      [&](CustomCall::ScalarOperand number) {
        return add_number(current.operands[number.index], current.origins);
      },
      [&](const CustomCall::TensorListOperands& list) {
        TensorListArgument tensors{{}, call.optional_lists.contains(position)};
        for (const size_t index : list.indices) tensors.nodes.push_back(current.operands[index]);
        return as_kernel_argument(tensors);
      },
      [&](const CustomCall::IntListOperands& list) {
        Slots numbers;
        for (const size_t index : list.indices)
          numbers.push_back(add_number(current.operands[index], current.origins));
        return out_.add_list(numbers);
      },
  };
  return std::visit(writers, call.arguments[position]);
}

ValueId GraphWriter::add_custom_call(NodeId id) {
  const Node& current = node(id);
  const prim::Opaque& op = *current.op.as<prim::Opaque>();
  const auto call = std::dynamic_pointer_cast<const CustomCall>(op.code);
  if (call == nullptr) unsupported("a compiled payload cannot be compiled again");

  Slots arguments;
  for (size_t k = 0; k < call->arguments.size(); ++k)
    arguments.push_back(add_custom_argument(*call, k, current));
  // ExecuTorch's kernel resizes its own outs. Our runtime must know their shapes beforehand.
  CustomCallSource source{call->overload, {}};
  for (const TensorType& type : op.results)
    source.result_shapes.push_back(sizes_.list(type.shape, current.origins));

  Slots& outs = results_[id];
  const auto add_out = [&] {
    return outs.emplace_back(out_.add_planned(op.results.at(outs.size())));
  };
  for (const int64_t length : call->returns) {
    if (length == CustomCall::kOneTensor) {
      arguments.push_back(add_out());
      continue;
    }
    pte::TensorList list;
    while (std::ssize(list.items) < length) list.items.push_back(add_out());
    arguments.push_back(out_.add_value(std::move(list)));
  }
  const bool returns_tensor = call->returns == Dims{CustomCall::kOneTensor};
  arguments.push_back(returns_tensor ? outs[0] : out_.add_value(pte::TensorList{outs}));

  const std::string kernel =
      call->out_overload.empty() ? call->name : call->name + "." + call->out_overload;
  out_.method().source.custom_calls[out_.now()] = std::move(source);
  out_.method().custom_operators.try_emplace(kernel,
                                             CustomOperatorUse{call, location_of(current.origins)});
  out_.call(kernel, std::move(arguments), current.origins);
  return out_.add_none();
}

}  // namespace taper::emit
