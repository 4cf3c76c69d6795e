#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "runtime/stretch.h"

namespace taper {

/// Runs any graph. Branches, loops and measurements cut it into stretches for the engines.
class Routine {
 public:
  /// `carried` is as for `Engine::prepare`.
  Routine(Graph graph, int64_t carried, Environment& environment);

  /// Runs until the types of the outputs are known. They hold until the next call.
  std::span<const FixedType> start(std::span<const void* const> inputs, std::vector<Event>* events);
  /// Runs the rest. Nothing that is carried changes before this.
  void finish(std::span<void* const> outputs, std::vector<Event>* events);

  /// Adds how many nodes each engine has in the latest plans.
  void count_nodes(std::map<std::string, int64_t>& counts) const;

 private:
  /// Memory that only grows.
  struct Buffer {
    std::shared_ptr<std::byte> memory;
    int64_t capacity = -1;

    void* reserve(int64_t bytes);
  };

  /// A stretch, and then the node that cut it short, unless it is the last.
  struct Stage {
    std::optional<Stretch> stretch;
    std::vector<NodeId> inputs;
    std::vector<NodeId> outputs;
    std::vector<const void*> input_data;
    std::vector<void*> output_data;

    NodeId barrier = -1;
    Size* size = nullptr;  ///< The one that it measures.
    std::vector<std::unique_ptr<Routine>> bodies;
    std::vector<NodeId> results;  ///< By index, with -1 for those that nothing uses.
    std::vector<Buffer> result_buffers;
    std::vector<void*> result_data;
    std::vector<const void*> operand_data;
  };

  /// The engine that may keep carried tensors in memory of its own.
  Engine& holder() const { return *environment_->engines[0]; }
  void add_barrier(Stage& stage, NodeId id);
  Stretch::Plan& plan_of(Stage& stage);
  void run_stretch(Stage& stage, std::vector<Event>* events);
  void run_barrier(Stage& stage, std::vector<Event>* events);
  void run_branch(Stage& stage, bool condition, std::vector<Event>* events);
  void run_loop(Stage& stage, bool starts, std::vector<Event>* events);
  /// Throws unless the node's shape has these sizes now.
  void expect_type(NodeId id, const FixedType& type) const;

  Graph graph_;
  Environment* environment_;
  std::deque<Stage> stages_;
  /// By node: where its value is, and the memory of those that stretches hand on.
  std::vector<const void*> addresses_;
  std::vector<Buffer> buffers_;
  Stretch::Plan* last_plan_ = nullptr;
};

}  // namespace taper
