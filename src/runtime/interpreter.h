#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "runtime/block.h"

namespace taper {

/// Runs any graph. It cuts that into basic blocks at each branch, loop and data-dependent size,
/// runs those three itself, and leaves the blocks to the engines.
class Interpreter {
 public:
  /// `carried` is as for `Engine::prepare`.
  Interpreter(Graph graph, int64_t carried, Environment& environment);

  /// Runs until the types of the outputs are known. They hold until the next call.
  std::span<const FixedType> start(std::span<const void* const> inputs, std::vector<Event>* events);
  /// Runs the last block. Nothing that is carried changes before this.
  void finish(std::span<void* const> outputs, std::vector<Event>* events);

  /// Adds how many nodes each engine has in the latest plans.
  void count_nodes(std::map<std::string, int64_t>& counts) const;

 private:
  /// A block, unless it would be empty, and then the node that ends it, unless it is the last.
  struct Instruction {
    std::optional<Block> block;
    std::vector<NodeId> inputs;
    std::vector<NodeId> outputs;
    std::vector<const void*> input_data;
    std::vector<void*> output_data;

    NodeId terminator = -1;
    Size* size = nullptr;  ///< The symbol's value, for a `BindSymbol`.
    std::vector<std::unique_ptr<Interpreter>> bodies;
    std::vector<NodeId> results;  ///< By index, with -1 for those that nothing uses.
    std::vector<GrowingBuffer> result_buffers;
    std::vector<void*> result_data;
    std::vector<const void*> operand_data;
  };

  /// The engine that may keep carried tensors in memory of its own.
  Engine& holder() const { return *environment_->engines[0]; }
  void add_terminator(Instruction& instruction, NodeId id);
  std::span<const FixedType> select_plan(Instruction& instruction, bool profiled);
  void run_block(Instruction& instruction, std::vector<Event>* events);
  void run_terminator(Instruction& instruction, std::vector<Event>* events);
  void run_branch(Instruction& instruction, bool condition, std::vector<Event>* events);
  void run_loop(Instruction& instruction, bool starts, std::vector<Event>* events);
  /// Throws unless the node's shape has these sizes now.
  void expect_type(NodeId id, const FixedType& type) const;

  Graph graph_;
  Environment* environment_;
  std::deque<Instruction> instructions_;
  /// By node: where its value is, and the memory of those that blocks hand on.
  std::vector<const void*> addresses_;
  std::vector<GrowingBuffer> buffers_;
};

}  // namespace taper
