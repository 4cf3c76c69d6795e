// What gathers and scatters share: turning their indices into checked positions.
#pragma once

#include <span>

#include "engines/cpu/plan.h"

namespace taper::cpu {

/// A dense tensor seen as [outer, length, inner] around some neighboring axes.
struct Extents {
  int64_t outer;
  int64_t length;
  int64_t inner;

  /// `order` nests the axes in memory, and `axes` counts places in it.
  static Extents around(const SmallDims& shape, const SmallDims& order, Interval axes);
  /// Around one axis of the tensor.
  static Extents along(const SmallDims& shape, const SmallDims& order, int64_t axis);
};

/// The rows of a contiguous tensor that some indices address.
struct IndexedRows : Extents {
  /// Adds a step that finds their positions, and fails if an index is out of range. `user` is the
  /// node that takes the indices, and its first operand is the tensor.
  IndexedRows(Planner& planner, NodeId user, int64_t axis, std::span<const NodeId> indices,
              bool wraps);

  std::span<int32_t> positions(const Frame& frame) const {
    return {static_cast<int32_t*>(frame.base(buffer)), static_cast<size_t>(count)};
  }

  int64_t count;
  Place buffer;
};

/// A `Gather`, whose result a later step copies in runs as it needs them.
class GatheredRows {
 public:
  GatheredRows(Planner& planner, NodeId id);

  /// Some elements of the contiguous result.
  void copy(const Frame& frame, Interval elements, void* to) const;

  const IndexedRows& rows() const { return rows_; }
  const Address& source() const { return source_; }

 private:
  IndexedRows rows_;
  Address source_;
  int64_t element_size_;
  std::shared_ptr<const TiedTable> tied_;  ///< Or null.
};

}  // namespace taper::cpu
