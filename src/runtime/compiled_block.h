#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/integers.h"
#include "base/memory.h"
#include "engines/engine.h"
#include "plan/memory_plan.h"
#include "runtime/shape_guards.h"

namespace taper {

struct FixedType {
  DType dtype;
  Dims shape;

  bool matches(const TensorView& tensor) const {
    return tensor.dtype() == dtype && tensor.shape() == shape;
  }
};

/// Scratch memory that only grows, and then loses its contents.
class GrowingBuffer {
 public:
  std::byte* data() const { return memory_.get(); }
  std::byte* reserve(int64_t bytes) {
    if (bytes > capacity_) {
      memory_ = allocate(bytes);
      capacity_ = bytes;
    }
    return data();
  }

 private:
  std::shared_ptr<std::byte> memory_;
  int64_t capacity_ = -1;
};

/// A graph without control flow, cut into segments that one engine each has prepared. A node goes
/// to the first engine that supports it. Shapes may be dynamic.
class CompiledBlock {
 public:
  /// What it takes to run at one set of sizes.
  struct Plan {
    std::vector<FixedType> outputs;
    std::vector<std::unique_ptr<Executable>> executables;  ///< By segment.
    MemoryPlan memory;  ///< Of the values that pass between segments.
    int64_t serial = 0;
  };

  /// `carried` is as for `Engine::prepare`.
  CompiledBlock(Graph graph, int64_t carried, const Engines& engines);
  CompiledBlock(const CompiledBlock&) = delete;
  CompiledBlock& operator=(const CompiledBlock&) = delete;
  ~CompiledBlock() = default;

  bool is_dynamic() const { return guards_.has_value(); }
  /// Nothing if the graph has dynamic shapes, and does not hold at these sizes.
  std::optional<Plan> plan(const Bindings& sizes, bool profiled);
  /// As `Executable::run`.
  void run(Plan& plan, std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<Event>* events);

  /// By engine name.
  const std::map<std::string, int64_t>& node_counts() const { return node_counts_; }

 private:
  struct Segment {
    ShapePlanner planner;
    /// The first engine, if that is not this segment's and so may hold its inputs.
    Engine* fetch_from = nullptr;
    std::vector<NodeId> inputs;
    /// Its first outputs, which later segments read, are these of `handed_on_`.
    Interval handed_on;
    /// Its last outputs are these of the graph's, by index.
    Dims delivered;
    std::vector<const void*> input_data;
    std::vector<void*> output_data;
  };

  void run_segment(Segment& segment, Executable& executable, const MemoryPlan& memory,
                   std::span<void* const> outputs, std::vector<Event>* events);

  Graph graph_;
  int64_t carried_;
  std::optional<ShapeGuards> guards_;
  std::vector<Segment> segments_;
  /// So many at the front depend on sizes alone, and run only when the plan changes.
  size_t shape_only_count_ = 0;
  int64_t plans_made_ = 0;
  int64_t shape_only_serial_ = 0;  ///< Of the plan whose results of those are in the arena.

  std::vector<NodeId> handed_on_;
  std::vector<Lifetime> lifetimes_;  ///< Of those, in segments.
  GrowingBuffer arena_;
  std::vector<const void*> addresses_;  ///< By node.
  std::map<std::string, int64_t> node_counts_;
};

}  // namespace taper
