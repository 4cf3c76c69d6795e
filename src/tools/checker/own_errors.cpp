#include "tools/checker/own_errors.h"

#include "tools/checker/value_index.h"

namespace taper::checker {
namespace {

/// Zeros are off by 1 in norm, and an unrelated value by more.
constexpr Tolerance kRecognizable = {0.9, true};

/// The quantize whose integers a step dequantizes, or else the step itself.
StepId cause_of(const Trace& trace, StepId step) {
  if (!trace.node_of(step).op.is<prim::Dequantize>()) return step;
  StepId maker = step;
  do {
    maker = trace.block_run_of(maker).steps[trace.node_of(maker).operands[0]];
  } while (maker != kNoStep && trace.node_of(maker).op.is_view());
  return maker != kNoStep && trace.node_of(maker).op.is<prim::Quantize>() ? maker : step;
}

}  // namespace

Trace with_values_of(const Trace& source, Tracer& program, std::span<const Call> calls,
                     const Tolerances& tolerances) {
  const ValueIndex index(source);
  const Tolerance reach = tolerances.loss ? kRecognizable : Tolerance{tolerances.kernel};
  return program.run(calls, [&](const Trace& trace, StepId step) -> std::optional<Tensor> {
    const Tensor& value = trace.steps[step].value;
    const StepId twin = index.nearest(trace.block_run_of(step).call, value, reach);
    if (twin == kNoStep) return std::nullopt;
    const Tensor exact = shaped_like(index[twin], value);
    // From afar, a value that only the program has may resemble one of the source's.
    const Primitive& op = trace.node_of(step).op;
    const bool is_same = !tolerances.loss || op.is_quantization() ||
                         op.name() == source.node_of(twin).op.name() ||
                         difference(value, exact, reach).error <= tolerances.loss->layer;
    return is_same ? std::optional(exact) : std::nullopt;
  });
}

std::vector<OwnError> measure_nodes(const Trace& trace, LoneNodes& device, bool in_norm) {
  std::vector<OwnError> errors;
  for (StepId step = 0; step < std::ssize(trace.steps); ++step) {
    const Node& node = trace.node_of(step);
    if (!is_computed(node)) continue;
    // What a quantize costs shows only when its integers are floats again.
    const Tensor& exact = trace.steps[step].value;
    const Tensor value =
        node.op.is<prim::Quantize>()
            ? exact
            : device.excerpt_of(trace, step).run(trace, trace.block_run_of(step))[0];
    errors.push_back({trace.node_of(cause_of(trace, step)).origins,
                      difference(value, exact, Tolerance{1, in_norm}).error});
  }
  return errors;
}

}  // namespace taper::checker
