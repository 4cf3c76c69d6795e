// Embeddings whose table is also the weight of a linear layer, as a language model's often is.
#pragma once

#include <memory>
#include <optional>

#include "engines/cpu/plan.h"
#include "engines/cpu/steps/panels.h"

namespace taper::cpu {

/// Lookups read such a table from the layer's panels, so that it is in memory only once.
class TiedTable {
 public:
  /// For a `Gather`. Null if it does not look rows up in a stored matrix. The layer comes later in
  /// the plan, if at all.
  static std::shared_ptr<const TiedTable> of(Planner& planner, NodeId gather);
  /// Does nothing unless the weight is such a table, and its panels hold it unchanged.
  static void offer(Planner& planner, NodeId weight, const PackedMatrices& packed);

  explicit TiedTable(const Tensor& stored) : stored_(stored) {}

  bool is_packed() const { return packed_.has_value(); }
  /// Some elements of one row, if it is packed.
  void copy(int64_t row, Interval elements, std::byte* to) const;

 private:
  Tensor stored_;
  std::optional<PackedMatrices> packed_;
};

}  // namespace taper::cpu
