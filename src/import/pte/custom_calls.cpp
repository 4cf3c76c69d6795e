#include "import/pte/custom_calls.h"

#include <algorithm>

#include "aten/custom_operator.h"
#include "base/check.h"
#include "base/encodings.h"
#include "formats/pte_dataflow.h"

namespace taper {
namespace {

using pte::ValueId;

/// By convention the out variant of `f` is `f.out`, and that of `f.Tensor` is `f.Tensor_out`.
CustomCall call_of_kernel(const std::string& kernel) {
  constexpr std::string_view kSuffix = "_out";
  const size_t dot = kernel.find('.');
  CustomCall call;
  call.name = kernel.substr(0, dot);
  call.out_overload = dot == std::string::npos ? "" : kernel.substr(dot + 1);
  if (call.out_overload != "out") call.overload = call.out_overload;
  if (call.overload.ends_with(kSuffix)) call.overload.resize(call.overload.size() - kSuffix.size());
  return call;
}

void add_stored_argument(const pte::Value& stored, const aten::Argument& argument,
                         aten::CustomCallBuilder& call) {
  using ListOf = aten::CustomCallBuilder::ListOf;
  if (const auto* tensors = std::get_if<pte::TensorList>(&stored))
    return call.add_list(tensors->is_optional ? ListOf::OptionalTensors : ListOf::Tensors,
                         argument);
  if (std::holds_alternative<pte::IntList>(stored))
    return call.add_list(ListOf::Integers, argument);
  if (std::holds_alternative<std::vector<double>>(stored))
    return call.add_list(ListOf::Floats, argument);
  if (std::holds_alternative<std::vector<bool>>(stored))
    unsupported("a custom operator takes no list of bools");
  call.add(argument);
}

std::vector<TensorType> types_of_outs(const pte::Plan& plan, const Dims& outs,
                                      const CustomCallSource* source, Builder& builder,
                                      const Slots& slots) {
  const auto exists = [&](ValueId id) { return id >= 0 && id < std::ssize(plan.values); };
  require(source == nullptr || (source->result_shapes.size() == outs.size() &&
                                std::ranges::all_of(source->result_shapes, exists)),
          "the shapes of a custom operator's results are damaged");
  std::vector<TensorType> types;
  for (size_t k = 0; k < outs.size(); ++k) {
    const pte::TensorValue& out = slots.declared(outs[k]);
    if (pte::is_complex_code(out.dtype_code))
      unsupported("a custom operator may return only real tensors and lists of them");
    if (const DType dtype = pte::real_dtype(out.dtype_code); is_encoded(dtype))
      unsupported("a custom operator may not return {}", to_string(dtype));
    TensorType& type = types.emplace_back(slots.declared_type(outs[k]));
    if (!out.is_dynamic) continue;
    if (source == nullptr) {
      throw Error(ErrorKind::Unsupported,
                  "the result of a custom operator has a dynamic shape, of which the program has "
                  "only the upper bound",
                  "", "use the .pt2 that it was made from");
    }
    type.shape = unpack(builder, slots.read(source->result_shapes[k]), aten::As<Shape>{});
  }
  return types;
}

}  // namespace

bool is_custom_kernel(std::string_view name) {
  const size_t colons = name.find("::");
  return colons != std::string_view::npos && aten::is_custom_namespace(name.substr(0, colons));
}

void call_custom_kernel(const pte::Plan& plan, const pte::Instruction& instruction,
                        const CustomCallSource* source, Builder& builder, Slots& slots) {
  CustomCall call = call_of_kernel(plan.operators[instruction.target]);
  if (source != nullptr) call.overload = source->overload;
  const std::span arguments(instruction.arguments);
  const size_t inputs = pte::count_kernel_inputs(plan, instruction);
  Dims outs;
  for (const ValueId id : arguments.subspan(inputs, arguments.size() - inputs - 1)) {
    const Dims members = pte::members_of(plan, id);
    const bool is_list = pte::tensor_at(plan, id) == nullptr;
    call.returns.push_back(is_list ? std::ssize(members) : CustomCall::kOneTensor);
    outs.insert(outs.end(), members.begin(), members.end());
  }
  // An out variant returns its outs. Any other kernel works in place.
  // A planned argument that nothing else defines is a buffer which the kernel updates.
  const auto is_undefined = [&](ValueId id) {
    return pte::address_of(plan, id) && !slots.is_written(id) && !slots.is_address_written(id);
  };
  if (outs.empty() || outs != pte::members_of(plan, arguments.back()) ||
      std::ranges::any_of(arguments.first(inputs), is_undefined))
    aten::refuse_mutating_operator(call.name);

  aten::CustomCallBuilder custom(builder, std::move(call));
  for (const ValueId id : arguments.first(inputs))
    add_stored_argument(plan.values[id], slots.read(id), custom);
  const Values results =
      std::move(custom).finish(types_of_outs(plan, outs, source, builder, slots));
  for (size_t k = 0; k < outs.size(); ++k) slots.write(outs[k], results[k]);
}

}  // namespace taper
