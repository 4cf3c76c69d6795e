#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "runtime/compiled_block.h"

namespace taper {

/// What all parts of a running method share.
struct Environment {
  const Engines& engines;
  /// The latest value of each symbol. Entries are never removed, so pointers to them stay valid.
  Bindings sizes = {};
  /// The symbols that the shapes of the method's inputs bind. Data binds the others.
  std::set<std::string> input_symbols = {};
  int64_t loop_limit = 0;
  /// Of all loops, in this call.
  int64_t iterations = 0;
};

/// A basic block: a graph without control flow, whose symbols all have values before it starts.
///
/// It is optimized and compiled once, with dynamic shapes, and then only planned for each new
/// shape. As in `torch.compile`, an input size of 0 or 1 is compiled apart, since much folds away
/// there. Sizes at which the compiled graph does not hold are specialized in full.
class Block {
 public:
  /// If it has no dynamic shapes, it is planned at once. `carried` is as for `Engine::prepare`.
  Block(Graph graph, int64_t carried, Environment& environment);

  /// Finds or makes the plan for the environment's sizes. Returns the types of its outputs, which
  /// hold until the next call. Only a `profiled` plan can record events.
  std::span<const FixedType> select_plan(bool profiled);
  /// Runs that plan, as `Executable::run`.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events);

  /// Adds how many nodes each engine has in the latest plan.
  void count_nodes(std::map<std::string, int64_t>& counts) const;

 private:
  struct Symbol {
    std::string name;
    Bounds bounds;
    const Size* value;
    bool is_of_input;
    bool is_guessed;
  };

  struct CachedPlan {
    Dims sizes;
    std::shared_ptr<CompiledBlock> compiled;
    CompiledBlock::Plan plan;
    bool is_profiled;
    int64_t footprint;
  };

  Dims class_of_sizes() const;
  std::shared_ptr<CompiledBlock> try_compiling(const Dims& size_class) const;
  void add_plan(bool profiled);
  void forget(std::list<CachedPlan>::iterator plan);

  Graph graph_;
  int64_t carried_;
  Environment& environment_;
  std::vector<Symbol> symbols_;
  Dims sizes_;  ///< Their latest values.
  /// By `class_of_sizes`. Null where the graph needs fixed sizes.
  std::map<Dims, std::shared_ptr<CompiledBlock>> compiled_;
  std::list<CachedPlan> plans_;  ///< Latest first.
  std::map<Dims, std::list<CachedPlan>::iterator> plans_by_sizes_;
  int64_t footprint_ = 0;  ///< Of all of them.
};

}  // namespace taper
