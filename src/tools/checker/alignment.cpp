#include "tools/checker/alignment.h"

#include <algorithm>

#include "base/elements.h"
#include "tools/checker/difference.h"

namespace taper::checker {
namespace {

/// What a block run hands on may be state or a condition, and so matter to an output without
/// leading there.
void mark_astray(Side& side) {
  const Trace& trace = *side.trace;
  const int64_t count = std::ssize(trace.steps);
  std::vector<bool> matters(count);
  for (const BlockRun& block_run : trace.block_runs) {
    for (const NodeId id : block_run.graph->outputs) matters[block_run.steps[id]] = true;
  }
  side.rejoins.resize(count);
  for (StepId step = count; step-- > 0;) {
    const bool is_shared = side.shared[step] != kNoStep;
    // A slice or a choice among elements may just have missed those that are wrong.
    const bool vouches = is_shared && is_float(trace.steps[step].value.dtype()) &&
                         !trace.node_of(step).op.is<prim::Slice, prim::Gather>();
    for (const StepId operand : trace.operands_of(step)) {
      if (!is_shared && matters[step]) matters[operand] = true;
      if (vouches || (!is_shared && side.rejoins[step])) side.rejoins[operand] = true;
    }
  }
  side.depth.assign(count, -1);
  for (StepId step = 0; step < count; ++step) {
    if (side.shared[step] != kNoStep || !matters[step]) continue;
    int64_t depth = 0;
    for (const StepId operand : trace.operands_of(step))
      depth = std::max(depth, side.depth[operand]);
    side.depth[step] = depth + (trace.node_of(step).op.is_view() ? 0 : 1);
  }
}

}  // namespace

Alignment::Alignment(Tracer& stored, std::span<const Call> calls, const Trace& source_trace,
                     const ValueIndex& index, double tolerance)
    : program{&trace_, {}}, source{&source_trace, std::vector(source_trace.steps.size(), kNoStep)} {
  trace_ = stored.run(calls, [&](const Trace& trace, StepId step) -> std::optional<Tensor> {
    const Tensor& value = trace.steps[step].value;
    const std::vector<StepId> twins = index.find(trace.block_run_of(step).call, value, tolerance);
    program.shared.push_back(twins.empty() ? kNoStep : twins[0]);
    errors.push_back(0);
    if (twins.empty()) return std::nullopt;
    for (const StepId twin : twins) source.shared[twin] = twins[0];
    const Tensor& exact = source_trace.steps[twins[0]].value;
    errors.back() = error_up_to(value, exact, scale_of(exact), tolerance);
    return shaped_like(exact, value);
  });
  for (StepId step = 0; step < std::ssize(source.shared); ++step)
    source.shared[step] = source.shared[index.first_with_value_of(step)];

  for (size_t call = 0; call < calls.size(); ++call) {
    for (size_t k = 0; k < trace_.outputs[call].size(); ++k) {
      const StepId given = trace_.outputs[call][k];
      const StepId wanted = source_trace.outputs[call][k];
      if (difference(trace_.steps[given].value, source_trace.steps[wanted].value, tolerance).wrong >
          0)
        wrong_outputs.emplace_back(given, wanted);
    }
  }
  mark_astray(program);
  mark_astray(source);
}

}  // namespace taper::checker
