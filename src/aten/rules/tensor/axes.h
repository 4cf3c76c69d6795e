// Operations along axes that several families of rules share.
#pragma once

#include <functional>

#include "aten/rules/tensor/maths.h"

namespace taper::aten::tensor {

using MaybeDims = std::optional<Dims>;

/// No tensor has a longer axis, whatever the bounds of its size say.
inline constexpr int64_t kLongestAxis = int64_t{1} << 48;

inline bool may_be_zero(const Size& size) { return size.bounds().min <= 0; }
inline Size element_count(Value x) { return element_count(x.shape()); }
inline Value ravel(Value x) { return flatten(x, 0, -1); }
/// NumPy's way to add axes: the first two go in front, and a third at the end.
template <int kRank>
Value at_least(Value x) {
  x = with_rank(x, std::min(kRank, 2));
  return x.rank() < kRank ? unsqueeze(x, -1) : x;
}
/// The shape of x with another size along one axis.
Shape resized(Value x, int64_t axis, const Size& size);
/// The position of each element along an axis, shaped to broadcast against x.
Value positions_along(Value x, int64_t axis);
// An axis that is too short ends up empty.
Value drop_first(Value x, int64_t axis, const Size& count = 1);
Value drop_last(Value x, int64_t axis, const Size& count = 1);
/// Joins tensors of one shape and dtype along a new axis.
Value stack(Values parts, int64_t axis);
/// Each vector, spread along its own axis of a grid that they span together.
Values meshgrid(Values vectors);

/// No dimensions, and an empty list of them, both mean all.
Dims or_all(Value x, const MaybeDims& dims);
/// The number of elements that a reduction over these axes combines.
Size count_along(Value x, const Dims& axes);
Value reduce_dims(prim::Reduce::Kind kind, Value x, const Dims& axes, bool keepdim);
inline Value total(Value x, const Dims& axes, bool keepdim = false) {
  return reduce_dims(prim::Reduce::Sum, x, axes, keepdim);
}
/// A minimum or maximum that is `identity` where there are no elements.
Value extreme_or(double identity, prim::Reduce::Kind kind, Value x, const Dims& axes, bool keepdim);
inline Value any(Value flags, const Dims& axes, bool keepdim = false) {
  return extreme_or(0, prim::Reduce::Max, flags, axes, keepdim);
}
inline Value all(Value flags, const Dims& axes, bool keepdim = false) {
  return extreme_or(1, prim::Reduce::Min, flags, axes, keepdim);
}

Value running_sum(Value x, int64_t axis);
using Combine = std::function<Values(const Values& earlier, const Values& later)>;
/// Every prefix along an axis, combined by an associative function in log2(length) steps. An
/// element is a tuple, with one field from each tensor.
Values running(Values fields, int64_t axis, const Combine& combine);
Value running(Value x, int64_t axis, Value (*combine)(Value, Value));

/// A Python index, which counts from the end if it is negative.
Size from_either_end(const Size& index, const Size& size);

}  // namespace taper::aten::tensor
