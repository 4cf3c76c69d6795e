// Diagonals, sliding windows and arbitrary strides.
//
// Each is a chain of views where one can express it, so that a model may write through it.
// Otherwise it is a gather.
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

Dims with_matrix_last(int64_t rank, int64_t row_dim, int64_t column_dim) {
  const Dims matrix = {wrap_axis(row_dim, rank), wrap_axis(column_dim, rank)};
  require(matrix[0] != matrix[1], "the two dimensions must differ");
  Dims order = identity_order(rank);
  for (const int64_t axis : matrix) std::erase(order, axis);
  order.insert(order.end(), matrix.begin(), matrix.end());
  return order;
}

/// A tensor seen as a batch of flattened matrices, with the place of one diagonal in them.
struct Diagonal {
  Dims order;
  Value matrices;
  Size start;
  Size length;
  Size step;

  Diagonal(Value x, const Size& offset, int64_t row_dim, int64_t column_dim)
      : order(with_matrix_last(x.rank(), row_dim, column_dim)),
        matrices(flatten(permute(x, order), -2, -1)),
        step(x.size(column_dim) + 1) {
    const Size row = max(-offset, 0);
    const Size column = max(offset, 0);
    length = max(min(x.size(row_dim) - row, x.size(column_dim) - column), 0);
    start = length == 0 ? 0 : (row * x.size(column_dim)) + column;
  }

  Value positions() const {
    const Value index = iota(matrices.builder(), length);
    return (index * size_like(index, step)) + size_like(index, start);
  }
};

Value diagonal(Value x, const Size& offset, int64_t row_dim, int64_t column_dim) {
  const Diagonal line(x, offset, row_dim, column_dim);
  if (!line.step.is_fixed()) return gather(line.matrices, -1, {line.positions()});
  return slice(line.matrices, -1, line.start, line.length, line.step.value());
}

Value diagonal_scatter(Value x, Value values, const Size& offset, int64_t row_dim,
                       int64_t column_dim) {
  const Diagonal line(x, offset, row_dim, column_dim);
  const Value written = scatter({.axis = x.rank() - 2, .wraps = false, .adds = false},
                                line.matrices, {line.positions()}, values);
  return permute(reshape(written, permuted(x.shape(), line.order)),
                 inverse_permutation(line.order));
}

Value embed_diagonal(Value values, const Size& offset, int64_t row_dim, int64_t column_dim) {
  const Size side = values.size(-1) + max(offset, -offset);
  Shape shape = values.shape();
  shape.back() = side;
  shape.push_back(side);
  const Dims order = with_matrix_last(values.rank() + 1, row_dim, column_dim);
  const Value matrices = diagonal_scatter(full(values, shape, 0), values, offset, -2, -1);
  return permute(matrices, inverse_permutation(order));
}

Value strided_positions(Builder& builder, const Shape& shape, const Shape& strides,
                        const Size& offset) {
  require(shape.size() == strides.size(), "there must be a stride for each size");
  Value positions = integer(builder, offset);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    require(!always_less(strides[axis], 0), "a stride is negative");
    const Value steps = iota(builder, shape[axis]) * integer(builder, strides[axis]);
    positions = positions + along_axis(steps, axis, std::ssize(shape));
  }
  return positions;
}

Value unfold(Value x, int64_t dim, const Size& size, int64_t step) {
  require(step > 0, "the step must be positive");
  if (x.rank() == 0) return slice(ravel(x), 0, 0, size);
  const int64_t axis = wrap_axis(dim, x.rank());
  const Size count = floor_div(x.size(axis) - size, step) + 1;
  const bool are_tiles =
      size == step || (always_less(size, step) && always_less(count * step, x.size(axis) + 1));
  const Value windows =
      are_tiles ? slice(unflatten(slice(x, axis, 0, count * step), axis, {count, step}), axis + 1,
                        0, size)
                : gather(x, axis, {strided_positions(x.builder(), {count, size}, {step, 1}, 0)});
  return move_axis(windows, axis + 1, -1);
}

/// Cuts a vector into rows of the largest stride, each row into rows of the next, and so on.
/// Nothing if some axis does not fit in the rows of the one before.
optional<Value> nested_view(Value x, const Layout& layout) {
  const auto moves = [&](int64_t axis) {
    return layout.shape[axis] > 1 && layout.strides[axis] > 0;
  };
  Dims order = identity_order(layout.rank());
  std::ranges::stable_sort(order, std::greater{},
                           [&](int64_t axis) { return moves(axis) ? layout.strides[axis] : 0; });
  Shape sizes(order.size(), 1);
  int64_t offset = layout.offset;
  for (size_t k = 0; k < order.size() && moves(order[k]); ++k) {
    const int64_t stride = layout.strides[order[k]];
    const int64_t rows = x.size(-1).value() / stride;
    sizes[k] = layout.shape[order[k]];
    if ((offset / stride) + layout.shape[order[k]] > rows) return std::nullopt;
    x = unflatten(slice(x, -1, 0, rows * stride), -1, {rows, stride});
    x = slice(x, -2, offset / stride, sizes[k]);
    offset %= stride;
  }
  x = reshape(slice(x, -1, offset, 1), sizes);
  return expand(permute(x, inverse_permutation(order)), to_shape(layout.shape));
}

/// The reader sees to it that x is contiguous, and starts where its storage does.
Value as_strided(Value x, const Shape& shape, const Shape& strides, const optional<Size>& given) {
  const Size offset = given.value_or(0);
  const Value positions = strided_positions(x.builder(), shape, strides, offset);
  if (positions.is_constant() && is_fixed(x.shape()) && element_count(shape) != 0) {
    const Layout layout{fixed_dims(shape), fixed_dims(strides), offset.value()};
    if (const optional<Value> view = nested_view(ravel(x), layout)) return *view;
  }
  return gather(ravel(x), 0, {positions});
}

Value as_strided_scatter(Value x, Value values, const Shape& shape, const Shape& strides,
                         const optional<Size>& offset) {
  const Value positions = strided_positions(x.builder(), shape, strides, offset.value_or(0));
  return reshape(scatter({.axis = 0, .wraps = false, .adds = false}, ravel(x), {positions}, values),
                 x.shape());
}

}  // namespace

void add_strided_rules(Rules& rules) {
  rules.add("diagonal linalg_diagonal", diagonal);
  rules.add("diagonal_scatter", diagonal_scatter);
  rules.add("diag_embed", embed_diagonal);
  rules.add("diagflat",
            [](Value x, const Size& offset) { return embed_diagonal(ravel(x), offset, 0, 1); });
  rules.add("diag", [](Value x, const Size& offset) {
    return x.rank() == 1 ? embed_diagonal(x, offset, 0, 1) : diagonal(x, offset, 0, 1);
  });
  rules.add("trace", [](Value x) { return total(to_accumulator(diagonal(x, 0, 0, 1)), {0}); });

  rules.add("unfold", unfold);
  rules.add("as_strided", as_strided);
  rules.add("as_strided_scatter", as_strided_scatter);
}

}  // namespace taper::aten::tensor
