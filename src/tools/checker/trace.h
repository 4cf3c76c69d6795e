// Every value that the reference engine computes in a trial, with branches and loops unrolled.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "taper/runtime.h"
#include "tools/checker/difference.h"
#include "tools/checker/trials.h"

namespace taper::checker {

/// A position in `Trace::steps`.
using StepId = int64_t;
inline constexpr StepId kNoStep = -1;

/// One run of a graph that has fixed sizes and no control flow.
struct BlockRun {
  std::shared_ptr<const Graph> graph;
  int64_t carried;  ///< As for `Engine::prepare`.
  /// By node. An input is the step that made its value, if one did. Only those constants that are
  /// outputs have steps.
  std::vector<StepId> steps;
  size_t call;
};

struct Step {
  size_t block_run;
  NodeId id;
  Tensor value;  ///< Contiguous.
};

struct Trace {
  std::vector<BlockRun> block_runs;
  std::vector<Step> steps;
  /// For each call.
  std::vector<Outputs> results;
  /// The steps of those. There are none if the method calls a custom operator.
  std::vector<std::vector<StepId>> outputs;
  /// About how many elementary operations it took to make.
  double work = 0;

  const BlockRun& block_run_of(StepId step) const { return block_runs[steps[step].block_run]; }
  const Node& node_of(StepId step) const { return (*block_run_of(step).graph)[steps[step].id]; }
  /// Without the constants.
  std::vector<StepId> operands_of(StepId step) const;
  Tensor value_of(const BlockRun& block_run, NodeId id) const;
  std::vector<Tensor> values_of(const BlockRun& block_run, const std::vector<NodeId>& ids) const;
  std::vector<Tensor> operand_values(StepId step) const;
  /// What its node makes of its operands, which is its value unless that was tampered with.
  Tensor recompute(StepId step) const;

  // These two take another trace of the same `Tracer`.

  /// The same run of the same node there, or `kNoStep`.
  StepId counterpart(StepId step, const Trace& other) const;
  /// The same, but only if its operands are the very tensors that they are here.
  StepId unchanged_counterpart(StepId step, const Trace& other) const;
};

/// Sees the latest step of a trace in the making, and may give another value for it.
using Tamper = std::function<std::optional<Tensor>(const Trace& trace, StepId step)>;

/// Traces one method, as often as it is asked to.
class Tracer {
 public:
  /// The options give the method, its custom operators and the limit on its loops.
  Tracer(const Program& program, SessionOptions options);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  /// Makes the calls from reset state. A node whose operands are those that it had in `earlier`
  /// takes its value from there, so only what tampering changes is computed again.
  Trace run(std::span<const Call> calls, const Tamper& tamper = {}, const Trace* earlier = nullptr);
  /// The node that made the latest run throw, if a node did.
  const std::optional<Node>& failed_node() const;

 private:
  class Recorder;
  std::unique_ptr<Recorder> recorder_;
  bool has_custom_calls_;
  Session session_;
};

/// Whether each call's outputs are within the tolerance.
bool agree(std::span<const Outputs> actual, std::span<const Outputs> expected, Tolerance tolerance);

/// Stands for a contiguous tensor's dtype and bytes.
uint64_t content_hash(const Tensor& tensor);

}  // namespace taper::checker
