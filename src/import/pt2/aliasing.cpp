#include "import/pt2/aliasing.h"

#include "base/layout.h"

namespace taper::pt2 {
namespace {

// These decide what the ranges of sizes can, so that most models gain no node.

Condition either(const Condition& a, const Condition& b) {
  if (!a || !b) return a ? a : b;
  if (a->is_constant() || b->is_constant()) return a->is_constant() ? a : b;
  return *a | *b;
}

Condition same(Builder& builder, const Size& a, const Size& b) {
  if (never_equal(a, b)) return std::nullopt;
  return a == b ? always(builder) : equal(integer(builder, a), integer(builder, b));
}

/// Whether each axis that moves goes on where the one inside it ends, unless the number of elements
/// inside it is among `breaks`.
Condition is_unbroken(Builder& builder, const SymbolicLayout& layout, const Shape& breaks) {
  const Size count = element_count(layout.shape);
  if (count == 0) return std::nullopt;
  Condition holds = always(builder);
  if (count.bounds().min <= 0) holds = integer(builder, count) > 0;
  // Each stride that the next axis may need, and when it does. Axes of size 1 are passed over.
  std::vector<std::pair<Size, Condition>> ends = {{1, always(builder)}};
  Size inside = 1;
  for (size_t axis = layout.shape.size(); axis-- > 0;) {
    const Size& size = layout.shape[axis];
    const Size& stride = layout.strides[axis];
    const Condition is_one = same(builder, size, 1);
    Condition fits = is_one;
    for (const Size& place : breaks) fits = either(fits, same(builder, inside, place));
    for (auto& [end, applies] : ends) {
      fits = either(fits, both(applies, same(builder, stride, end)));
      applies = both(applies, is_one);
    }
    holds = both(holds, fits);
    if (size != 1) ends.emplace_back(stride * size, is_one ? ~*is_one : always(builder));
    inside = inside * size;
  }
  return holds;
}

}  // namespace

SymbolicLayout SymbolicLayout::dense(const Shape& shape, const Dims& order) {
  SymbolicLayout layout{shape, Shape(shape.size())};
  Size inside = 1;
  for (size_t k = order.size(); k-- > 0;) {
    layout.strides[order[k]] = inside;
    inside = inside * shape[order[k]];
  }
  return layout;
}

Value always(Builder& builder) { return cast(integer(builder, 1), DType::Bool); }

Condition negated(Builder& builder, const Condition& a) {
  if (!a) return always(builder);
  return a->is_constant() ? std::nullopt : Condition(~*a);
}

Condition both(const Condition& a, const Condition& b) {
  if (!a || !b) return std::nullopt;
  if (a->is_constant() || b->is_constant()) return a->is_constant() ? b : a;
  return *a & *b;
}

Condition is_dense(Builder& builder, const SymbolicLayout& layout, const Dims& order) {
  return is_unbroken(builder, {permuted(layout.shape, order), permuted(layout.strides, order)}, {});
}

Condition can_view_as(Builder& builder, const SymbolicLayout& layout, const Shape& new_shape) {
  Shape breaks = {1};
  for (size_t axis = new_shape.size(); axis-- > 1;)
    breaks.push_back(breaks.back() * new_shape[axis]);
  return is_unbroken(builder, layout, breaks);
}

Condition has_dynamic_one(Builder& builder, const Shape& shape) {
  Condition any;
  for (const Size& size : shape) {
    if (!size.is_fixed()) any = either(any, same(builder, size, 1));
  }
  return any;
}

}  // namespace taper::pt2
