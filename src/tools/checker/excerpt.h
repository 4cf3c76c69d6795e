// Runs parts of a trace on a device, from the trace's own values.
#pragma once

#include <map>
#include <vector>

#include "runtime/compiled_block.h"
#include "tools/checker/trace.h"

namespace taper::checker {

/// Whether an engine computes its value in a call.
bool is_computed(const Node& node);

/// Runs a block, and leaves none of its outputs in an engine's own memory.
void run_to_host(CompiledBlock& block, CompiledBlock::Plan& plan, Engine& holder,
                 std::span<const void* const> inputs, std::span<void* const> outputs);

/// Some nodes of a block run's graph, prepared for the engines.
class Excerpt {
 public:
  Excerpt(const Graph& whole, const std::vector<NodeId>& members,
          const std::vector<NodeId>& outputs, const Engines& engines, int64_t carried = 0);

  std::vector<Tensor> run(const Trace& trace, const BlockRun& block_run);
  const std::string& engine() const { return compiled_.node_counts().rbegin()->first; }

 private:
  std::vector<NodeId> inputs_;
  Graph graph_;
  int64_t carried_;
  Engine& holder_;
  CompiledBlock compiled_;
  CompiledBlock::Plan plan_;
};

/// An excerpt for each node by itself. Loops, successive calls and other traces of one `Tracer`
/// run the same nodes again.
class LoneNodes {
 public:
  explicit LoneNodes(Engines engines) : engines_(std::move(engines)) {}

  const Engines& engines() const { return engines_; }
  Excerpt& excerpt_of(const Trace& trace, StepId step);

 private:
  Engines engines_;
  std::map<std::pair<std::shared_ptr<const Graph>, NodeId>, Excerpt> prepared_;
};

}  // namespace taper::checker
