// Every value that the reference engine computes in a trial, with branches and loops unrolled.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "taper/runtime.h"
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
  std::vector<std::vector<StepId>> outputs;

  const BlockRun& block_run_of(StepId step) const { return block_runs[steps[step].block_run]; }
  const Node& node_of(StepId step) const { return (*block_run_of(step).graph)[steps[step].id]; }
  /// Without the constants.
  std::vector<StepId> operands_of(StepId step) const;
  Tensor value_of(const BlockRun& block_run, NodeId id) const;
  std::vector<Tensor> values_of(const BlockRun& block_run, const std::vector<NodeId>& ids) const;
};

/// Sees each new step's value, and may replace it before anything reads it.
using Tamper = std::function<void(size_t call, Tensor& value)>;

Trace trace(const Program& program, size_t method, std::span<const Call> calls,
            const Tamper& tamper = {});

/// Stands for a contiguous tensor's dtype and bytes.
uint64_t content_hash(const Tensor& tensor);

}  // namespace taper::checker
