#pragma once

#include <map>
#include <vector>

#include "engines/vulkan/launch.h"
#include "engines/vulkan/traits.h"
#include "taper/runtime.h"

namespace taper::vulkan {

struct PlanOptions {
  /// As for `Engine::prepare`.
  int64_t carried = 0;
  /// Whether the plan must be able to undo a run that did not fail.
  bool is_revocable = false;
  Precision precision = Precision::Float32;
};

/// Builds a plan, one group of fused nodes at a time.
class Planner final : public Placement {
 public:
  /// `in_place` is from `find_updates_in_place`.
  Planner(const Graph& graph, std::vector<bool> in_place, const Traits& traits,
          const PlanOptions& options);

  const Traits& traits() const { return traits_; }
  Precision precision() const { return precision_; }

  void begin_group(Work work) { work_ = std::make_shared<Work>(std::move(work)); }
  void add(Launch launch) { plan_.dispatches.push_back(finished(std::move(launch))); }

  /// Whether a write there must be undone if the run fails.
  bool needs_undo(const Place& place) const;
  /// Undoing goes in reverse order.
  void add_undo(Launch launch) { plan_.undo.push_back(finished(std::move(launch))); }
  /// A copy that is undone if it must be.
  void overwrite(const Place& to, const Place& from);
  /// A contiguous copy of the value, which no later update in place can touch.
  Place snapshot(NodeId id);
  /// What `make` computes from the value, once for all steps that ask for it by this name.
  Place derived(NodeId id, std::string name, const std::function<Place()>& make);

  Place allocate(DType dtype, const SmallDims& shape, const SmallDims& order) override;
  void copy(const Place& to, const Place& from) override;
  /// The value in another shape, copied only if no strides describe that.
  Place reshaped(NodeId id, const Dims& shape);
  /// A float32 constant as dense float16, which only the right operand of a matmul can be.
  Place halved(NodeId id, const Dims& order);
  /// A constant as the words that `pack` makes of it.
  Place packed(NodeId id, const Dims& shape, const std::function<Tensor()>& pack);
  Place table(const Tensor& tensor);

  Plan finish() &&;

 private:
  Place load_constant(NodeId id) override;
  Place load_dense_constant(NodeId id, const SmallDims& order) override;
  Place add_dense_constant(NodeId id, const Dims& shape, const Dims& order, bool as_halves);
  Place add_constant(Constant constant, DType dtype, Layout layout);
  Place add_buffer(Buffer buffer, DType dtype, Layout layout);
  Place add_transfer(std::vector<Transfer>& transfers, Buffer::Kind kind, int64_t index, NodeId id);
  Dispatch finished(Launch launch) const;
  bool hand_over(int64_t output);
  void download_output(int64_t output);
  void update_carried();

  const Traits& traits_;
  int64_t carried_;
  bool is_revocable_;
  Precision precision_;
  bool may_undo_;
  Plan plan_;
  std::shared_ptr<const Work> work_ = std::make_shared<Work>();
  std::map<std::pair<NodeId, std::string>, Place> derived_;
};

}  // namespace taper::vulkan
