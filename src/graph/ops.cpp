#include "graph/ops.h"

#include <algorithm>

#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

Value add_broadcasting(Primitive op, std::vector<Value> operands) {
  const int64_t rank = std::ranges::max(operands, {}, &Value::rank).rank();
  for (Value& operand : operands) operand = with_rank(operand, rank);
  return operands[0].builder().add(std::move(op), operands);
}

}  // namespace

Value scalar(Value like, double value) {
  return like.builder().constant(narrow<double>({value}, like.dtype(), {}));
}

Value full(Value like, const Shape& shape, double value) {
  return expand(scalar(like, value), shape);
}

Value integer(Builder& builder, const Size& value) {
  if (!value.is_fixed()) return builder.add(prim::SizeValue{value}, {});
  return builder.constant(narrow<int64_t>({value.value()}, DType::Int64, {}));
}

Value size_like(Value like, const Size& size) {
  return cast(integer(like.builder(), size), like.dtype());
}

Value with_same_views(Value x, Value source) {
  if (!x.node().op.is_view()) return source;
  const Value operand = with_same_views(x.operand(0), source);
  return x.builder().add(x.node().op, {operand});
}

Value iota(Builder& builder, const Size& length) { return builder.add(prim::Iota{length}, {}); }

const Tensor* repeated_element(const Graph& graph, NodeId id) {
  const auto* constant = graph[behind_views(graph, id)].op.as<prim::Constant>();
  return constant != nullptr && constant->tensor.element_count() == 1 ? &constant->tensor : nullptr;
}

std::optional<double> splat_value(const Graph& graph, NodeId id) {
  const Tensor* element = repeated_element(graph, id);
  return element != nullptr ? std::optional(widen<double>(*element)[0]) : std::nullopt;
}

Size to_size(Value x, Bounds bounds, const std::string& name) {
  Builder& builder = x.builder();
  x = cast(reshape(x, {}), DType::Int64);
  constexpr size_t kLongestFormula = 400;
  const auto* known = x.as<prim::SizeValue>();
  if (known != nullptr && to_string(known->size).size() <= kLongestFormula) return known->size;
  if (x.is_constant()) return widen<int64_t>(evaluate_constant(builder.graph(), x.id()))[0];
  const Bounds narrowed = intersect(bounds, bounds_of(x));
  // If the two exclude each other, every call fails.
  const Size symbol =
      Size::symbol(builder.unique_symbol(name), narrowed.min <= narrowed.max ? narrowed : bounds);
  builder.add(prim::BindSymbol{symbol}, {x});
  return symbol;
}

void check(Value condition, const std::string& message) {
  Builder& builder = condition.builder();
  if (condition.is_constant()) {
    const Dims flags = widen<int64_t>(evaluate_constant(builder.graph(), condition.id()));
    if (std::ranges::count(flags, 0) == 0) return;
    // A body may never run.
    if (!builder.is_tracing()) throw Error(ErrorKind::InvalidArgument, message);
  }
  if (bounds_of(condition).min == 0) builder.add(prim::Check{message}, {condition});
}

Value unary(prim::Unary::Kind kind, Value x) { return x.builder().add(prim::Unary{kind}, {x}); }
Value binary(prim::Binary::Kind kind, Value a, Value b) {
  return add_broadcasting(prim::Binary{kind}, {a, b});
}
Value clamp(Value x, double low, double high) {
  return x.builder().add(prim::Clamp{low, high}, {x});
}

Value select(Value condition, Value if_true, Value if_false) {
  return add_broadcasting(prim::Select{}, {condition, if_true, if_false});
}

Value cast(Value x, DType dtype) { return x.builder().add(prim::Cast{dtype}, {x}); }

Value operator+(Value a, Value b) { return binary(prim::Binary::Add, a, b); }
Value operator-(Value a, Value b) { return binary(prim::Binary::Sub, a, b); }
Value operator*(Value a, Value b) { return binary(prim::Binary::Mul, a, b); }
Value operator/(Value a, Value b) { return binary(prim::Binary::Div, a, b); }

Value reduce(prim::Reduce::Kind kind, Value x, Dims axes) {
  for (int64_t& axis : axes) axis = wrap_axis(axis, x.rank());
  if (axes.empty() || x.rank() == 0) return x;
  std::ranges::sort(axes);
  return x.builder().add(prim::Reduce{kind, axes}, {x});
}

Value softmax(prim::Softmax::Kind kind, Value x, int64_t axis) {
  const prim::Softmax op{kind, wrap_axis(axis, x.rank())};
  return reshape(x.builder().add(op, {with_rank(x, 1)}), x.shape());
}

Value argsort(Value x, int64_t axis, bool descending) {
  const Value rows = with_rank(x, 1);
  const prim::Sort op{prim::Sort::Stable, wrap_axis(axis, x.rank()), descending, rows.size(axis)};
  return reshape(x.builder().add(op, {rows}), x.shape());
}

Value matmul(Value a, Value b) { return add_broadcasting(prim::MatMul{}, {a, b}); }

Value reshape(Value x, const Shape& shape) { return x.builder().add(prim::Reshape{shape}, {x}); }

Value with_rank(Value x, int64_t rank) {
  if (x.rank() >= rank) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return reshape(x, shape);
}

Value unsqueeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + wrap_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value squeeze(Value x, const Dims& axes) {
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto is_this = [&](int64_t other) { return wrap_axis(other, x.rank()) == axis; };
    if (std::ranges::none_of(axes, is_this)) shape.push_back(x.size(axis));
  }
  return reshape(x, shape);
}

Value flatten(Value x, int64_t first, int64_t last) {
  Shape shape = with_rank(x, 1).shape();
  const auto begin = shape.begin() + wrap_axis(first, x.rank());
  const auto end = shape.begin() + wrap_axis(last, x.rank()) + 1;
  require(begin < end, "cannot flatten from dimension {} to {}", first, last);
  *begin = element_count({begin, end});
  shape.erase(begin + 1, end);
  return reshape(x, shape);
}

Value unflatten(Value x, int64_t axis, const Shape& sizes) {
  Shape shape = with_rank(x, 1).shape();
  shape.insert(shape.erase(shape.begin() + wrap_axis(axis, x.rank())), sizes.begin(), sizes.end());
  return reshape(x, shape);
}

Value along_axis(Value vector, int64_t axis, int64_t rank) {
  require(rank > 0, "a rank-0 tensor has no dimension {}", axis);
  Shape shape(rank, 1);
  shape[wrap_axis(axis, rank)] = element_count(vector.shape());
  return reshape(vector, shape);
}

Value permute(Value x, const Dims& order) { return x.builder().add(prim::Permute{order}, {x}); }

Value transpose(Value x, int64_t a, int64_t b) {
  Dims order = identity_order(x.rank());
  a = wrap_axis(a, x.rank());
  b = wrap_axis(b, x.rank());
  if (a != b) std::swap(order[a], order[b]);
  return permute(x, order);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  from = wrap_axis(from, x.rank());
  to = wrap_axis(to, x.rank());
  if (from == to) return x;
  Dims order = identity_order(x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

Value expand(Value x, const Shape& shape) {
  return x.builder().add(prim::Expand{shape}, {with_rank(x, std::ssize(shape))});
}

std::vector<Value> broadcast(std::vector<Value> values) {
  if (values.empty()) return values;
  // The type rules know how to broadcast. The node is never used.
  Value all = values[0];
  for (const Value& value : values) all = equal(cast(all, value.dtype()), value);
  for (Value& value : values) value = expand(value, all.shape());
  return values;
}

Value slice(Value x, int64_t axis, const Size& start, const Size& length, int64_t step) {
  return x.builder().add(prim::Slice{wrap_axis(axis, x.rank()), start, length, step}, {x});
}

Value flip(Value x, int64_t axis) {
  return x.size(axis) == 1 ? x : slice(x, axis, x.size(axis) - 1, x.size(axis), -1);
}

Value repeat_each(Value x, int64_t axis, const Size& count) {
  if (count == 1) return x;
  axis = wrap_axis(axis, x.rank());
  const Value column = unsqueeze(x, axis + 1);
  Shape shape = column.shape();
  shape[axis + 1] = count;
  return flatten(expand(column, shape), axis, axis + 1);
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  return parts[0].builder().add(prim::Concat{wrap_axis(axis, parts[0].rank())}, parts);
}

Value pad(Value x, int64_t axis, const Size& before, const Size& after, double value) {
  const Size kept = x.size(axis) + before + after;
  prim::Pad op{Shape(x.rank()), Shape(x.rank()), value};
  op.before[wrap_axis(axis, x.rank())] = max(before, 0);
  op.after[wrap_axis(axis, x.rank())] = max(after, 0);
  return slice(x.builder().add(op, {x}), axis, max(-before, 0), kept);
}

Value gather(Value x, int64_t axis, const std::vector<Value>& indices, bool wraps) {
  std::vector<Value> operands = {x};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return x.builder().add(prim::Gather{wrap_axis(axis, x.rank()), wraps}, operands);
}

std::vector<Value> coordinates_along(Value index, int64_t axis) {
  index = with_rank(index, 1);
  std::vector<Value> all;
  for (int64_t k = 0; k < index.rank(); ++k) {
    const Value own = along_axis(iota(index.builder(), index.size(k)), k, index.rank());
    all.push_back(k == wrap_axis(axis, index.rank()) ? index : expand(own, index.shape()));
  }
  return all;
}

std::vector<Value> row_coordinates(Value x, Value index, int64_t axis) {
  if (index.as<prim::Expand>() == nullptr || index.rank() != x.rank())
    return coordinates_along(index, axis);
  axis = wrap_axis(axis, index.rank());
  const Value distinct = index.operand(0);
  Shape kept = index.shape();
  Dims dropped;
  for (int64_t k = index.rank() - 1; k > axis && distinct.size(k) == 1 && kept[k] == x.size(k);
       --k) {
    kept.pop_back();
    dropped.push_back(k);
  }
  return coordinates_along(expand(squeeze(distinct, dropped), kept), axis);
}

Value take_along(Value x, int64_t axis, Value index) {
  return reshape(gather(with_rank(x, 1), 0, row_coordinates(x, index, axis)), index.shape());
}

}  // namespace taper
