// When an operator that copied its argument on the example inputs would return a view instead.
//
// `contiguous`, `reshape` and `to` copy only if strides force them to, and the stride of an axis of
// size 1 forces nothing. Export traces sizes of 2 or more, and records no guard for this.
#pragma once

#include <optional>

#include "graph/ops.h"

namespace taper::pt2 {

/// A tensor as PyTorch lays it out, at any sizes.
struct SymbolicLayout {
  Shape shape;
  Shape strides;

  /// No gaps, with the axes nested in `order`, outermost first.
  static SymbolicLayout dense(const Shape& shape, const Dims& order);
};

/// A rank-0 bool. It is a constant for what always holds, and nothing for what never does.
using Condition = std::optional<Value>;

Value always(Builder& builder);
Condition negated(Builder& builder, const Condition& a);
Condition both(const Condition& a, const Condition& b);

/// Whether the tensor has elements, and has no gaps with its axes nested in `order`.
Condition is_dense(Builder& builder, const SymbolicLayout& layout, const Dims& order);
/// Whether the tensor has elements, and some strides give it the new shape where it lies.
Condition can_view_as(Builder& builder, const SymbolicLayout& layout, const Shape& new_shape);
/// Whether one of the dynamic sizes is 1.
Condition has_dynamic_one(Builder& builder, const Shape& shape);

}  // namespace taper::pt2
