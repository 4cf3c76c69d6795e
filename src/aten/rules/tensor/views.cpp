// Operators that reshape, broadcast and reorder axes.
//
// A rule for an operator that returns a view builds only view primitives on its first argument:
// the .pt2 reader follows that chain back to write through the view.
#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten::tensor {
namespace {

/// Replaces a -1 with the size that makes `count` elements.
Shape infer_size(Shape shape, const Size& count) {
  const auto unknown = std::ranges::find(shape, Size(-1));
  if (unknown != shape.end()) {
    *unknown = 1;
    *unknown = floor_div(count, element_count(shape));
  }
  return shape;
}

Value view(Value x, const Shape& shape) { return reshape(x, infer_size(shape, element_count(x))); }

Value expand_to(Value x, Shape shape) {
  x = with_rank(x, std::ssize(shape));
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == -1) shape[axis] = x.size(axis);
  }
  return expand(x, shape);
}

/// The rank cannot vary, so an axis whose size does stays, as it did when the model was exported.
Value squeeze_ones(Value x, const Dims& dims) {
  if (x.rank() == 0) return x;
  Dims ones;
  for (const int64_t dim : dims) {
    if (x.size(dim) == 1) {
      ones.push_back(dim);
    } else if (!never_equal(x.size(dim), 1)) {
      check(~equal(integer(x.builder(), x.size(dim)), 1),
            fmt::format("squeeze was exported for a size {} other than 1", to_string(x.size(dim))));
    }
  }
  return squeeze(x, ones);
}

Value permute_dims(Value x, Dims dims) {
  for (int64_t& dim : dims) dim = wrap_axis(dim, x.rank());
  return permute(x, dims);
}

Value reverse_axes(Value x) {
  const Dims order = identity_order(x.rank());
  return permute(x, {order.rbegin(), order.rend()});
}

Value move_axes(Value x, const Dims& sources, const Dims& destinations) {
  require(sources.size() == destinations.size(), "there must be a destination for each source");
  if (x.rank() == 0) return x;
  constexpr int64_t kFree = -1;
  Dims order(x.rank(), kFree);
  for (size_t k = 0; k < sources.size(); ++k)
    order[wrap_axis(destinations[k], x.rank())] = wrap_axis(sources[k], x.rank());
  for (int64_t next = 0; int64_t& axis : order) {
    while (std::ranges::count(order, next) > 0) ++next;
    if (axis == kFree) axis = next;
  }
  return permute(x, order);
}

template <int kRank>
Values each_at_least(Values tensors) {
  for (Value& x : tensors) x = at_least<kRank>(x);
  return tensors;
}

Values mesh_grid(Values vectors, const std::string& indexing) {
  require(indexing == "ij" || indexing == "xy", "the indexing '{}' is unknown", indexing);
  if (indexing == "ij" || vectors.size() < 2) return meshgrid(vectors);
  std::swap(vectors[0], vectors[1]);
  Values grid = meshgrid(vectors);
  std::swap(grid[0], grid[1]);
  return grid;
}

Value flip_dims(Value x, const Dims& dims) {
  for (const int64_t dim : dims) x = x.rank() == 0 ? x : flip(x, dim);
  return x;
}

Value rotate(Value x, int64_t quarters, const Dims& plane) {
  require(plane.size() == 2, "a rotation needs two dimensions");
  switch (quarters & 3) {
    case 1: return transpose(flip(x, plane[1]), plane[0], plane[1]);
    case 2: return flip_dims(x, plane);
    case 3: return transpose(flip(x, plane[0]), plane[0], plane[1]);
    default: return x;
  }
}

Value pixel_shuffle(Value x, int64_t factor) {
  const Size channels = floor_div(x.size(-3), Size(factor) * factor);
  const Value blocks =
      move_axis(move_axis(unflatten(x, -3, {channels, factor, factor}), -3, -1), -4, -3);
  return flatten(flatten(blocks, -4, -3), -2, -1);
}

Value pixel_unshuffle(Value x, int64_t factor) {
  const Value rows = unflatten(x, -2, {floor_div(x.size(-2), factor), factor});
  const Value blocks = unflatten(rows, -1, {floor_div(x.size(-1), factor), factor});
  return flatten(move_axis(move_axis(blocks, -3, -4), -1, -3), -5, -3);
}

}  // namespace

void add_view_rules(Rules& rules) {
  rules.add("view reshape _unsafe_view", view);
  rules.add("_reshape_alias",
            [](Value x, const Shape& shape, const Shape& /*strides*/) { return view(x, shape); });
  rules.add("view_as reshape_as", [](Value x, Value other) { return reshape(x, other.shape()); });
  rules.add("ravel", ravel);
  rules.add("flatten.using_ints", flatten);
  rules.add("unflatten.int", [](Value x, int64_t dim, const Shape& sizes) {
    return unflatten(x, dim, infer_size(sizes, x.size(dim)));
  });
  rules.add("unsqueeze", unsqueeze);
  rules.add("squeeze", [](Value x) { return squeeze_ones(x, identity_order(x.rank())); });
  rules.add("squeeze.dim", [](Value x, int64_t dim) { return squeeze_ones(x, {dim}); });
  rules.add("squeeze.dims", squeeze_ones);
  rules.add("atleast_1d", at_least<1>);
  rules.add("atleast_2d", at_least<2>);
  rules.add("atleast_3d", at_least<3>);
  rules.add("atleast_1d.Sequence", each_at_least<1>);
  rules.add("atleast_2d.Sequence", each_at_least<2>);
  rules.add("atleast_3d.Sequence", each_at_least<3>);

  rules.add("expand",
            [](Value x, const Shape& shape, bool /*implicit*/) { return expand_to(x, shape); });
  rules.add("broadcast_to", expand_to);
  rules.add("expand_as", [](Value x, Value other) { return expand(x, other.shape()); });
  rules.add("broadcast_tensors", broadcast);
  rules.add("meshgrid", meshgrid);
  rules.add("meshgrid.indexing", mesh_grid);

  rules.add("permute", permute_dims);
  rules.add("transpose.int swapaxes swapdims", transpose);
  rules.add("t numpy_T matrix_H", reverse_axes);
  rules.add("mT mH adjoint", [](Value x) { return x.rank() == 0 ? x : transpose(x, -2, -1); });
  rules.add("movedim.int moveaxis.int", move_axis);
  rules.add("movedim.intlist moveaxis.intlist", move_axes);

  rules.add("flip", flip_dims);
  rules.add("flipud", [](Value x) { return flip(x, 0); });
  rules.add("fliplr", [](Value x) { return flip(x, 1); });
  rules.add("rot90", rotate);
  rules.add("pixel_shuffle", pixel_shuffle);
  rules.add("pixel_unshuffle", pixel_unshuffle);
  rules.add("channel_shuffle native_channel_shuffle", [](Value x, const Size& groups) {
    return flatten(transpose(unflatten(x, 1, {groups, floor_div(x.size(1), groups)}), 1, 2), 1, 2);
  });
}

}  // namespace taper::aten::tensor
