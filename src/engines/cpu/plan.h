#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engines/cpu/concat_slots.h"
#include "engines/cpu/frame.h"
#include "engines/cpu/machine.h"
#include "engines/cpu/weight_store.h"
#include "engines/event.h"
#include "plan/memory_plan.h"

namespace taper::cpu {

inline constexpr std::string_view kEngineName = "cpu";

struct Step {
  std::shared_ptr<const KernelInfo> kernel;
  std::function<void(const Frame&)> run;
  /// If the step writes to a carried input: restores that when a later step fails.
  std::function<void(const Frame&)> undo = {};
};

struct Buffer {
  enum Kind : uint8_t { Scratch, Input, Output, Fixed } kind;
  /// An offset in the arena, or the number of an input or output.
  int64_t position = 0;
  std::byte* address = nullptr;  ///< If it is `Fixed`.
  bool is_host = false;          ///< Of a concatenation and its parts.
};

/// A graph as kernel calls on buffers.
struct Plan {
  std::vector<Step> steps;
  /// The steps from this one on overwrite what is carried for good, and so must all run.
  int64_t first_irrevocable = 0;
  std::vector<Buffer> buffers;
  std::vector<Tensor> constants;  ///< Keeps `Fixed` buffers alive.
  int64_t arena_bytes = 0;
};

/// Builds a plan, one group of fused nodes at a time.
///
/// A buffer lives from the group that allocates it to the last group that asks for it.
class Planner final : public Placement {
 public:
  /// `in_place` is from `find_updates_in_place`, and `carried` as for `Engine::prepare`.
  Planner(const Graph& graph, std::vector<bool> in_place, int64_t carried, const Machine& machine,
          ThreadPool& pool, WeightStore& weights);

  const Machine& machine() const { return machine_; }
  ThreadPool& pool() const { return pool_; }
  WeightStore& weights() const { return weights_; }

  void begin_group(Work work);
  void add_step(std::string name, std::function<void(const Frame&)> run,
                std::function<void(const Frame&)> undo = {});

  /// A constant as the `WeightStore` packs it.
  Place packed(NodeId id, const std::string& format, int64_t floats,
               const WeightStore::Packer& pack);
  Place constant(Tensor tensor);
  /// Where the floats of such a place lie.
  const float* constant_floats(const Place& place) const {
    return reinterpret_cast<const float*>(plan_.buffers[place.buffer].address);
  }

  Place allocate(DType dtype, const Dims& shape, const Dims& order) override;
  Place allocate_floats(int64_t count) { return allocate(DType::Float32, {count}, {0}); }

  /// Whether the value is a concatenation of images along their channels, or a part of one.
  bool has_concat_slot(NodeId id) const { return slots_[id].has_value(); }
  /// Whether something has been put into the concatenation that is the value's home.
  bool is_concat_in_use(NodeId id) const {
    return has_concat_slot(id) && hosts_.contains(slots_[id]->host);
  }
  /// Defines the value as its channels of that concatenation, which has channels last.
  Place move_into_concat(NodeId id);
  bool is_shared(const Place& place) const override { return plan_.buffers[place.buffer].is_host; }

  /// Whether the place is the caller's memory, so that a step which writes there needs an `undo`.
  bool is_carried(const Place& place) const {
    return plan_.buffers[place.buffer].kind == Buffer::Input;
  }
  /// Keeps a buffer alive for an `undo`.
  Place keep(Place place);

  void copy(const Place& to, const Place& from) override;

  Plan finish() &&;

 private:
  Place add_buffer(Buffer buffer, DType dtype, Layout layout);
  Place load_constant(NodeId id) override;
  Place load_dense_constant(NodeId id, const Dims& order) override;
  Place touch(Place place) override;
  void deliver_outputs();
  void deliver_carried();

  int64_t carried_;
  ThreadPool& pool_;
  WeightStore& weights_;
  Machine machine_;
  Plan plan_;
  std::vector<Lifetime> lifetimes_;  ///< One for each buffer.

  std::vector<std::optional<ConcatSlot>> slots_;
  std::map<NodeId, Place> hosts_;

  std::shared_ptr<const Work> work_;
  int64_t group_ = 0;
};

}  // namespace taper::cpu
