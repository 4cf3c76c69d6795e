// A tree of elementwise nodes, interpreted over blocks that stay in the first-level cache.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/loop_nest.h"
#include "engines/cpu/fusion.h"
#include "engines/cpu/steps/indexed_rows.h"

namespace taper::cpu {

/// Computes any run of a dense tensor's elements. Its registers are the leaves, which are the
/// operands from outside, and then one for each instruction.
class Chain {
 public:
  struct Code;

  /// `result` is the last of the group's nodes. If there are none, it is only converted.
  Chain(Planner& planner, const Group& group, NodeId result, DType dtype, const SmallDims& order);

  /// The order in memory in which the result is quickest to compute.
  static SmallDims best_order(Planner& planner, const Group& group, NodeId result);

  /// The names of its operations, each followed by a space.
  const std::string& name() const;
  int64_t instructions() const;

  /// One thread's use of the registers, during one task.
  class Run {
   public:
    Run(const Chain& chain, const Frame& frame, int thread);
    /// Returns false if an integer was divided by zero.
    bool compute(Interval elements, void* output);

   private:
    /// Each node has a register, and so have up to three operands. Two are for a cast and a spare.
    static constexpr size_t kMaxRegisters = (4 * kMaxChain) + 2;

    /// Adjacent elements of the result, as planes, rows and columns of the loop nest.
    struct Block {
      int64_t first;
      std::array<int64_t, 3> start;
      std::array<int64_t, 3> shape;

      int64_t size() const { return shape[0] * shape[1] * shape[2]; }
    };

    /// What a leaf's register was last filled from. A broadcast one seldom needs filling again.
    struct Loaded {
      int64_t offset;
      std::array<int64_t, 3> shape;
    };

    void* storage(size_t index) const;
    void* spare() const;
    Block block_at(Interval elements) const;
    void load_leaf(size_t index, const Block& block);
    void widen_leaf(size_t index, const void* stored, size_t count);
    bool run_block(const Block& block, void* output);

    const Chain& chain_;
    const Frame& frame_;
    int64_t* memory_;
    std::array<const void*, kMaxRegisters> values_;
    std::array<Loaded, kMaxRegisters> loaded_;
  };

 private:
  struct Leaf {
    Place place;
    /// Then the place has only the layout of the result.
    std::shared_ptr<const GatheredRows> gathered;
  };

  static std::vector<Leaf> place_leaves(Planner& planner, const Code& code, const Layout& result);
  std::vector<Layout> layouts(const Layout& result) const;
  Chain(Planner& planner, const Code& code, const Layout& result);

  const Code* code_;
  std::vector<Leaf> leaves_;
  LoopNest nest_;
  Place scratch_;
};

/// Adds a step that computes all of a chain's elements.
void add_chain(Planner& planner, Chain chain, const Place& output);

}  // namespace taper::cpu
