#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engines/cpu/frame.h"
#include "engines/cpu/fused_graph.h"
#include "engines/cpu/machine.h"
#include "engines/cpu/steps/tiling.h"
#include "engines/cpu/weight_store.h"
#include "engines/event.h"
#include "plan/memory_plan.h"
#include "taper/runtime.h"

namespace taper::cpu {

inline constexpr std::string_view kEngineName = "cpu";

class TiedTable;

/// One kernel call.
struct Step {
  std::function<void(const Frame&)> run;
  /// If the step writes to a carried input: restores that when a later step fails.
  std::function<void(const Frame&)> undo;
  std::shared_ptr<const Origin> origin;      ///< For errors. It may be null.
  std::shared_ptr<const KernelInfo> kernel;  ///< Null unless the plan is profiled.
  /// Those that it also runs. A profile divides its time by their operations.
  std::vector<std::shared_ptr<const KernelInfo>> siblings = {};
};

struct Buffer {
  enum Kind : uint8_t { Scratch, Input, Output, Constant } kind;
  /// An offset in the arena, or the number of an input or output.
  int64_t position = 0;
  std::byte* address = nullptr;  ///< Of a `Constant`.
  bool is_concat = false;        ///< It holds a concatenation and its parts.
};

/// A graph at one set of sizes, as kernel calls on buffers.
struct Plan {
  std::vector<Step> steps;
  /// The steps from this one on overwrite what is carried for good, and so must all run.
  int64_t first_irrevocable = 0;
  std::vector<Buffer> buffers;
  int64_t arena_bytes = 0;
  int64_t thread_floats = 0;  ///< Of each thread's scratch memory, with which the arena begins.
  int64_t sparse_bytes = 0;
  // What the steps point into.
  std::shared_ptr<const ConstantCache> constants;
  Tilings tilings;
  /// About how much memory the steps take.
  int64_t step_bytes = 0;
};

/// What an engine plans with.
struct Resources {
  Machine machine;
  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<WeightStore> weights;
  /// As in `Quantization`, and at most 16 with `Precision::Float16`.
  int64_t activation_bits;
};

/// Builds a plan, one group of fused nodes at a time. It runs for each new shape, so it keeps what
/// does not depend on sizes in the `ConstantCache`, and names steps only for a profile.
///
/// A buffer lives from the group that allocates it to the last group that asks for it.
class Planner final : public Placement {
 public:
  /// `graph` is the one that was fused, with fixed sizes.
  Planner(const Graph& graph, const FusedGraph& fused, const Resources& resources,
          bool is_profiled);

  const Machine& machine() const { return resources_.machine; }
  ThreadPool& pool() const { return *resources_.pool; }
  /// A program that allows for rounded activations allows for float16's errors too.
  bool allows_fp16() const { return activation_bits() <= 16; }
  int64_t activation_bits() const { return resources_.activation_bits; }
  bool is_lone_gemm() const { return fused_.has_one_gemm; }
  Tilings& tilings() { return plan_.tilings; }
  /// Those that the steps so far look rows up in.
  std::vector<std::shared_ptr<TiedTable>>& tables() { return tables_; }

  void begin_group(const Group& group);

  bool is_profiled() const { return is_profiled_; }
  /// A step's name, as `fmt::format` makes it. It is empty unless the plan is profiled.
  template <typename... Args>
  std::string label(fmt::string_view pattern, const Args&... args) const {
    return is_profiled_ ? fmt::format(fmt::runtime(pattern), printable(args)...) : std::string();
  }
  template <typename Run>
  void add_step(const std::string& name, Run run, std::function<void(const Frame&)> undo = {}) {
    plan_.step_bytes += sizeof(Step) + sizeof(Run);
    push_step(name, std::move(run), std::move(undo));
  }

  /// A step that does the work of one node of the group, and so has its place in errors and
  /// profiles.
  template <typename Run>
  void add_step_for(NodeId id, const std::string& name, Run run) {
    add_step(name, std::move(run));
    attribute_last_step(id);
  }

  /// Says that the last step runs a sibling of the group too.
  void add_sibling(const std::string& name, const Group& sibling);

  /// As `ConstantCache::get`.
  template <typename Make>
  const auto& cached(NodeId id, const Format& format, const Make& make) {
    return fused_.constants->get(id, format, make);
  }
  /// As `WeightStore::packed`, for this instruction set.
  template <typename Pack>
  const auto& packed(NodeId id, const Format& format, const Pack& pack) {
    return cached(id, format, [&] {
      return weights().packed(graph(), id,
                              fmt::format("{} {}", to_string(format), machine().simd.target), pack);
    });
  }
  /// The same for `count` floats, which `fill` writes over zeros.
  template <typename Fill>
  const float* packed_floats(NodeId id, const Format& format, int64_t count, const Fill& fill) {
    return packed(id, format, [&] {
      auto* floats = reinterpret_cast<float*>(allocate_weights(count * int64_t{sizeof(float)}));
      fill(floats);
      return floats;
    });
  }
  /// What `make` computes from a value, in steps of its own. Only the first group to ask for it by
  /// this name adds those.
  Place derived(NodeId id, std::string_view name, const std::function<Place()>& make);
  /// As `WeightStore::allocate`.
  std::byte* allocate_weights(int64_t bytes) const { return weights().allocate(bytes, pool()); }
  /// The place of memory that outlives the plan.
  Place constant(const TensorView& tensor);
  /// As `contiguous`.
  Address contiguous_address(NodeId id);

  Place allocate(DType dtype, const SmallDims& shape, const SmallDims& order) override;
  Place allocate_floats(int64_t count) { return allocate(DType::Float32, {count}, {0}); }

  /// Every step's lies in the same place, so no other core has it in its cache. A buffer from
  /// `allocate` would first have to be taken from whichever core used that memory last.
  ThreadScratch thread_scratch(int64_t floats);

  /// An offset in `Frame::sparse_memory`, for bytes that are seldom written and last for the call.
  int64_t reserve_sparse(int64_t bytes) {
    return std::exchange(plan_.sparse_bytes, plan_.sparse_bytes + bytes);
  }

  /// Whether the value is a concatenation of images along their channels, or a part of one.
  bool has_concat_slot(NodeId id) const { return fused_.concat_slots[id].has_value(); }
  /// Whether something has been put into the concatenation in which the value has its slot.
  bool is_concat_in_use(NodeId id) const;
  /// Defines the value as its channels of that concatenation, which is NHWC.
  Place move_into_concat(NodeId id);
  bool is_shared(const Place& place) const override {
    return plan_.buffers[place.buffer].is_concat;
  }

  /// Whether the place is the caller's memory, so that a step which writes there needs an `undo`.
  bool is_carried(const Place& place) const {
    return plan_.buffers[place.buffer].kind == Buffer::Input;
  }
  /// Keeps a buffer alive for an `undo`.
  Place keep(const Place& place);

  void copy(const Place& to, const Place& from) override;

  Plan finish() &&;

 private:
  WeightStore& weights() const { return *resources_.weights; }
  template <typename T>
  static auto printable(const T& value) {
    return value;
  }
  static std::string printable(const SmallDims& dims) { return taper::to_string(dims); }

  void push_step(const std::string& name, std::function<void(const Frame&)> run,
                 std::function<void(const Frame&)> undo);
  void attribute_last_step(NodeId id);
  /// `id` is one of the graph's outputs, where that lists it.
  void begin_copy_of(const NodeId& id);
  Place add_buffer(Buffer buffer, DType dtype, const Layout& layout);
  Tensor shared_constant(NodeId id, const Format& format, const std::function<Tensor()>& compute);
  const Tensor& dense_constant(NodeId id, const SmallDims& order);
  Place load_constant(NodeId id) override;
  Place load_dense_constant(NodeId id, const SmallDims& order) override;
  void touch(const Place& place) override;
  void deliver_outputs();
  void deliver_carried();

  const FusedGraph& fused_;
  const Resources& resources_;
  bool is_profiled_;
  Plan plan_;
  std::vector<Lifetime> lifetimes_;  ///< One for each buffer.
  std::map<NodeId, Place> concats_;
  std::vector<std::shared_ptr<TiedTable>> tables_;
  std::map<std::pair<NodeId, std::string_view>, Place> derived_;

  // Of the current group.
  int64_t group_ = 0;
  int64_t thread_floats_ = 0;
  std::span<const NodeId> nodes_;
  std::shared_ptr<const Work> work_;
  /// If the group's matmul is that of several layers, the work of each. The first is `work_`.
  std::vector<std::shared_ptr<const Work>> merged_;
};

}  // namespace taper::cpu
