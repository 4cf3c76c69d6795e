#include "tools/checker/half_interface.h"

#include "base/elements.h"
#include "base/layout.h"
#include "passes/rewrite.h"

namespace taper::checker {
namespace {

bool is_halved(DType wide, DType narrowed) { return wide == DType::Float32 && is_half(narrowed); }

void round_if_halved(Tensor& tensor, DType dtype) {
  if (is_halved(tensor.dtype(), dtype))
    tensor = narrow(widen<double>(tensor), dtype, tensor.shape());
}

}  // namespace

Program with_interface_of(const Method& program, const Program& source, size_t method) {
  const Method& exact = source.model().methods[method];
  const int64_t inputs = std::ssize(program.interface.parameters);
  if (inputs != std::ssize(exact.interface.parameters) ||
      program.output_count() != exact.output_count())
    return source;

  bool differs = false;
  const auto shown_dtype = [&](const TensorType& own, const TensorType& wanted) {
    const bool is_narrower = is_halved(own.dtype, wanted.dtype);
    differs |= is_narrower;
    return is_narrower ? std::optional(wanted.dtype) : std::nullopt;
  };
  Builder builder;
  Values values;
  std::vector<NodeId> effects;
  for (const Node& node : exact.graph.nodes) {
    builder.set_origins(node.origins);
    const auto* input = node.op.as<prim::Input>();
    const std::optional<DType> dtype =
        input != nullptr && input->index < inputs
            ? shown_dtype(exact.input_type(input->index), program.input_type(input->index))
            : std::nullopt;
    values.push_back(dtype ? cast(builder.input({*dtype, node.type.shape}), node.type.dtype)
                           : add_copy(builder, node.op, permuted(values, node.operands)));
    if (values.back().node().op.is_effect()) effects.push_back(values.back().id());
  }
  Values outputs = permuted(values, exact.graph.outputs);
  for (int64_t k = 0; k < exact.output_count(); ++k) {
    builder.set_origins(outputs[k].node().origins);
    if (const std::optional<DType> dtype =
            shown_dtype(exact.output_type(k), program.output_type(k)))
      outputs[k] = cast(outputs[k], *dtype);
  }
  if (!differs) return source;
  auto model = std::make_shared<Model>(source.model());
  model->methods[method].graph = builder.finish(outputs, std::move(effects));
  return Program(std::move(model));
}

void round_to_interface(const Method& program, Trial& trial) {
  for (Call& call : trial.calls) {
    const int64_t inputs =
        std::min(std::ssize(call.inputs), std::ssize(program.interface.parameters));
    for (int64_t k = 0; k < inputs; ++k)
      round_if_halved(call.inputs[k], program.input_type(k).dtype);
    if (!call.expected) continue;
    for (int64_t k = 0; k < std::min(std::ssize(*call.expected), program.output_count()); ++k)
      round_if_halved((*call.expected)[k], program.output_type(k).dtype);
  }
}

}  // namespace taper::checker
