// Operations on values, so that rules and passes read like the math. They add the axes that
// broadcasting needs, and take axes from either end, but never convert types.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "graph/builder.h"

namespace taper {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A rank-0 constant of the same dtype as `like`.
Value scalar(Value like, double value);
Value full(Value like, const Shape& shape, double value);
Value integer(Builder& builder, const Size& value);
/// The int64 vector 0, 1, ..., length - 1.
Value iota(Builder& builder, const Size& length);
/// A size as a rank-0 tensor of the same dtype as `like`.
Value size_like(Value like, const Size& size);
inline Value behind_views(Value x) {
  return {x.builder(), behind_views(x.builder().graph(), x.id())};
}
/// The views that lead to x, taken of `source` in place of what is behind them.
Value with_same_views(Value x, Value source);
/// The constant of one element that the node is, or is a view of. Null if there is none.
const Tensor* repeated_element(const Graph& graph, NodeId id);
/// The value of `repeated_element`, as a number.
std::optional<double> splat_value(const Graph& graph, NodeId id);
inline std::optional<double> splat_value(Value x) {
  return splat_value(x.builder().graph(), x.id());
}

/// The inverse of `integer`, for an integer or bool tensor of one element. If the value depends on
/// data, this is a new unbacked symbol, as from `.item()`, in the range that both `bounds` and
/// `bounds_of` allow. So it is for a size whose formula has grown long.
Size to_size(Value x, Bounds bounds = {}, const std::string& name = "n");
/// A range that holds every element of an integer tensor, as far as the way it is made shows.
Bounds bounds_of(const Graph& graph, NodeId id);
inline Bounds bounds_of(Value x) { return bounds_of(x.builder().graph(), x.id()); }
/// Fails a call in which an element of the condition is false.
void check(Value condition, const std::string& message);

Value unary(prim::Unary::Kind kind, Value x);
Value binary(prim::Binary::Kind kind, Value a, Value b);
Value clamp(Value x, double low, double high);
Value select(Value condition, Value if_true, Value if_false);
Value cast(Value x, DType dtype);

// A number beside a value takes that value's dtype.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
inline Value operator+(Value a, double b) { return a + scalar(a, b); }
inline Value operator-(Value a, double b) { return a - scalar(a, b); }
inline Value operator*(Value a, double b) { return a * scalar(a, b); }
inline Value operator/(Value a, double b) { return a / scalar(a, b); }
inline Value operator-(double a, Value b) { return scalar(b, a) - b; }
inline Value operator/(double a, Value b) { return scalar(b, a) / b; }
inline Value operator-(Value x) { return unary(prim::Unary::Neg, x); }
inline Value operator~(Value x) { return unary(prim::Unary::Not, x); }
inline Value operator<(Value a, Value b) { return binary(prim::Binary::Less, a, b); }
inline Value operator<=(Value a, Value b) { return binary(prim::Binary::LessEqual, a, b); }
inline Value operator<(Value a, double b) { return a < scalar(a, b); }
inline Value operator>(Value a, double b) { return scalar(a, b) < a; }
inline Value operator&(Value a, Value b) { return binary(prim::Binary::And, a, b); }
inline Value operator|(Value a, Value b) { return binary(prim::Binary::Or, a, b); }
inline Value operator%(Value a, Value b) { return binary(prim::Binary::Mod, a, b); }
inline Value equal(Value a, Value b) { return binary(prim::Binary::Equal, a, b); }
inline Value floor_divide(Value a, Value b) { return binary(prim::Binary::FloorDiv, a, b); }
inline Value equal(Value a, double b) { return equal(a, scalar(a, b)); }
inline Value minimum(Value a, Value b) { return binary(prim::Binary::Min, a, b); }
inline Value maximum(Value a, Value b) { return binary(prim::Binary::Max, a, b); }
inline Value is_nan(Value x) { return binary(prim::Binary::NotEqual, x, x); }

inline Value abs(Value x) { return unary(prim::Unary::Abs, x); }
inline Value exp(Value x) { return unary(prim::Unary::Exp, x); }
inline Value expm1(Value x) { return unary(prim::Unary::Expm1, x); }
inline Value log(Value x) { return unary(prim::Unary::Log, x); }
inline Value sin(Value x) { return unary(prim::Unary::Sin, x); }
inline Value cos(Value x) { return unary(prim::Unary::Cos, x); }
inline Value floor(Value x) { return unary(prim::Unary::Floor, x); }
inline Value ceil(Value x) { return unary(prim::Unary::Ceil, x); }
inline Value log1p(Value x) { return unary(prim::Unary::Log1p, x); }
inline Value sqrt(Value x) { return unary(prim::Unary::Sqrt, x); }
inline Value rsqrt(Value x) { return unary(prim::Unary::Rsqrt, x); }
inline Value tanh(Value x) { return unary(prim::Unary::Tanh, x); }
inline Value sigmoid(Value x) { return unary(prim::Unary::Sigmoid, x); }

/// The axes stay, with size 1.
Value reduce(prim::Reduce::Kind kind, Value x, Dims axes);
inline Value sum(Value x, const Dims& axes) { return reduce(prim::Reduce::Sum, x, axes); }
inline Value mean(Value x, const Dims& axes) { return reduce(prim::Reduce::Mean, x, axes); }
Value softmax(prim::Softmax::Kind kind, Value x, int64_t axis);
/// The positions that would sort x along an axis, with equal elements kept in order.
Value argsort(Value x, int64_t axis, bool descending = false);
/// Takes ranks of two or more.
Value matmul(Value a, Value b);

Value reshape(Value x, const Shape& shape);
/// Adds leading axes of size 1.
Value with_rank(Value x, int64_t rank);
Value unsqueeze(Value x, int64_t axis);
/// Drops these axes, which have size 1.
Value squeeze(Value x, const Dims& axes);
/// Merges the axes from `first` to `last`.
Value flatten(Value x, int64_t first, int64_t last);
/// Splits an axis into several.
Value unflatten(Value x, int64_t axis, const Shape& sizes);
/// A vector, shaped to broadcast along one axis of a tensor of that rank.
Value along_axis(Value vector, int64_t axis, int64_t rank);
Value permute(Value x, const Dims& order);
Value transpose(Value x, int64_t a, int64_t b);
Value move_axis(Value x, int64_t from, int64_t to);
Value expand(Value x, const Shape& shape);
/// Expands all to their common shape.
std::vector<Value> broadcast(std::vector<Value> values);
Value slice(Value x, int64_t axis, const Size& start, const Size& length, int64_t step = 1);
Value flip(Value x, int64_t axis);
/// Repeats each element `count` times along an axis.
Value repeat_each(Value x, int64_t axis, const Size& count);

Value concat(const std::vector<Value>& parts, int64_t axis);
/// Pads one axis. A negative amount crops.
Value pad(Value x, int64_t axis, const Size& before, const Size& after, double value = 0);
Value gather(Value x, int64_t axis, const std::vector<Value>& indices, bool wraps = false);
/// The full coordinates of the elements that `index` picks along one axis, in its shape.
std::vector<Value> coordinates_along(Value index, int64_t axis);
/// The same, less those of the last axes of x along which the index is only expanded. Whole rows
/// then move at once.
std::vector<Value> row_coordinates(Value x, Value index, int64_t axis);
/// PyTorch's `gather`: element [i, j] is x[index[i, j], j] for axis 0. The ranks are equal.
Value take_along(Value x, int64_t axis, Value index);

}  // namespace taper
