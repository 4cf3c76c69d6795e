// Operators that reshape, reorder, cut and join.
//
// A rule for an operator that returns a view must build only view primitives on its first
// argument: the .pt2 reader follows that chain back to write through the view.
#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten {
namespace {

using std::optional;

/// Replaces a -1 with the size that makes `count` elements.
Shape infer_size(Shape shape, const Size& count) {
  const auto unknown = std::ranges::find(shape, Size(-1));
  if (unknown != shape.end()) {
    *unknown = 1;
    *unknown = floor_div(count, element_count(shape));
  }
  return shape;
}

Value view(Value x, const Shape& shape) {
  return reshape(x, infer_size(shape, element_count(x.shape())));
}

Value expand_to(Value x, Shape shape) {
  x = with_rank(x, std::ssize(shape));
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == -1) shape[axis] = x.size(axis);
  }
  return expand(x, shape);
}

Value squeeze_ones(Value x, Dims dims) {
  std::erase_if(dims, [&](int64_t dim) {
    if (x.rank() == 0 || never_equal(x.size(dim), 1)) return true;
    return x.size(dim).value() != 1;  // Throws: the rank must not depend on a varying size.
  });
  return squeeze(x, dims);
}

Value permute_dims(Value x, Dims dims) {
  for (int64_t& dim : dims) dim = wrap_axis(dim, x.rank());
  return permute(x, dims);
}

/// A Python index, which counts from the end if it is negative.
Size from_either_end(const Size& index, const Size& size) {
  if (always_less(index, 0)) return index + size;
  if (index.bounds().min < 0) unsupported("the index {} may have either sign", to_string(index));
  return index;
}

prim::Slice python_slice(Value x, int64_t dim, const optional<Size>& start,
                         const optional<Size>& end, int64_t step) {
  require(step > 0, "the step must be positive");
  const Size& size = x.size(dim);
  const auto clamped = [&](const Size& index) {
    // The largest integer stands for "to the end", and would overflow.
    if (index.bounds().min >= size.bounds().max) return size;
    return min(max(from_either_end(index, size), 0), size);
  };
  const Size first = start ? clamped(*start) : 0;
  const Size covered = max((end ? clamped(*end) : size) - first, 0);
  step = std::min(step, std::max<int64_t>(size.bounds().max, 1));
  return {wrap_axis(dim, x.rank()), first, ceil_div(covered, step), step};
}

Value slice_scatter(Value x, Value part, int64_t dim, const optional<Size>& start,
                    const optional<Size>& end, int64_t step) {
  const prim::Slice place = python_slice(x, dim, start, end, step);
  return x.builder().add(prim::Update{place.axis, place.start, place.step},
                         {x, cast(part, x.dtype())});
}

Value select_at(Value x, int64_t dim, const Size& index) {
  return squeeze(slice(x, dim, from_either_end(index, x.size(dim)), 1), {dim});
}

Values split_into(Value x, const Shape& lengths, int64_t dim) {
  Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice(x, dim, start, length));
    start = start + length;
  }
  return parts;
}

Values split_evenly(Value x, const Size& length, int64_t dim) {
  if (x.size(dim) == 0) return {x};
  Shape lengths(ceil_div(x.size(dim), length).value(), length);
  lengths.back() = x.size(dim) - (length * (std::ssize(lengths) - 1));
  return split_into(x, lengths, dim);
}

Value cat(Values parts, int64_t dim) {
  DType dtype = DType::Bool;
  for (const Value& part : parts) dtype = promote_types(dtype, part.dtype());
  for (Value& part : parts) part = cast(part, dtype);
  // For old code's sake, PyTorch lets a tensor of shape [0] join anything.
  const auto is_placeholder = [](Value part) { return part.shape() == Shape{0}; };
  if (!parts.empty() && std::ranges::all_of(parts, is_placeholder)) return parts[0];
  std::erase_if(parts, is_placeholder);
  return concat(parts, dim);
}

Value repeat(Value x, const Shape& counts) {
  x = with_rank(x, std::ssize(counts));
  for (int64_t axis = 0; axis < std::ssize(counts); ++axis) {
    if (counts[axis] == 1) continue;
    x = flatten(repeat_each(unsqueeze(x, axis), axis, counts[axis]), axis, axis + 1);
  }
  return x;
}

Value roll(Value x, const Shape& shifts, const Dims& dims) {
  if (dims.empty()) return reshape(roll(flatten(x, 0, -1), shifts, {0}), x.shape());
  require(shifts.size() == dims.size(), "there must be a shift for each dimension");
  for (size_t k = 0; k < dims.size() && element_count(x.shape()) != 0; ++k) {
    const Size size = x.size(dims[k]);
    const Size moved = shifts[k] - (floor_div(shifts[k], size) * size);
    if (moved == 0) continue;
    x = concat({slice(x, dims[k], size - moved, moved), slice(x, dims[k], 0, size - moved)},
               dims[k]);
  }
  return x;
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
  rules.add("view_as reshape_as", [](Value x, Value other) { return reshape(x, other.shape()); });
  rules.add("flatten.using_ints",
            [](Value x, int64_t first, int64_t last) { return flatten(x, first, last); });
  rules.add("unflatten.int", [](Value x, int64_t dim, const Shape& sizes) {
    return unflatten(x, dim, infer_size(sizes, x.size(dim)));
  });
  rules.add("unsqueeze", [](Value x, int64_t dim) { return unsqueeze(x, dim); });
  rules.add("squeeze", [](Value x) { return squeeze_ones(x, identity_order(x.rank())); });
  rules.add("squeeze.dim", [](Value x, int64_t dim) { return squeeze_ones(x, {dim}); });
  rules.add("squeeze.dims", squeeze_ones);
  rules.add("expand",
            [](Value x, const Shape& shape, bool /*implicit*/) { return expand_to(x, shape); });
  rules.add("broadcast_to", expand_to);
  rules.add("expand_as", [](Value x, Value other) { return expand(x, other.shape()); });

  rules.add("permute", permute_dims);
  rules.add("transpose.int swapaxes swapdims",
            [](Value x, int64_t a, int64_t b) { return transpose(x, a, b); });
  rules.add("t", [](Value x) { return transpose(x, 0, -1); });
  rules.add("mT", [](Value x) { return transpose(x, -2, -1); });
  rules.add("numpy_T", [](Value x) {
    const Dims order = identity_order(x.rank());
    return permute(x, {order.rbegin(), order.rend()});
  });
  rules.add("movedim.int moveaxis.int",
            [](Value x, int64_t from, int64_t to) { return move_axis(x, from, to); });

  rules.add("slice.Tensor", [](Value x, int64_t dim, const optional<Size>& start,
                               const optional<Size>& end, int64_t step) {
    return x.builder().add(python_slice(x, dim, start, end, step), {x});
  });
  rules.add("narrow", [](Value x, int64_t dim, const Size& start, const Size& length) {
    return slice(x, dim, from_either_end(start, x.size(dim)), length);
  });
  rules.add("select.int", select_at);
  rules.add("split.Tensor", split_evenly);
  rules.add("split_with_sizes split.sizes", split_into);
  rules.add("chunk", [](Value x, int64_t chunks, int64_t dim) {
    return x.size(dim) == 0 ? Values(chunks, x)
                            : split_evenly(x, ceil_div(x.size(dim), chunks), dim);
  });
  rules.add("unbind.int", [](Value x, int64_t dim) {
    Values parts;
    for (int64_t k = 0; k < x.size(dim).value(); ++k) parts.push_back(select_at(x, dim, k));
    return parts;
  });

  rules.add("slice_scatter", slice_scatter);
  rules.add("select_scatter", [](Value x, Value part, int64_t dim, const Size& index) {
    return slice_scatter(x, unsqueeze(part, dim), dim, from_either_end(index, x.size(dim)), {}, 1);
  });
  rules.add("cat concat concatenate", cat);
  rules.add("stack", [](Values parts, int64_t dim) {
    for (Value& part : parts) part = unsqueeze(part, dim);
    return cat(parts, dim);
  });
  rules.add("repeat", repeat);
  rules.add("tile", [](Value x, Shape counts) {
    counts.insert(counts.begin(), std::max<int64_t>(x.rank() - std::ssize(counts), 0), 1);
    return repeat(x, counts);
  });
  rules.add("repeat_interleave.self_int", [](Value x, const Size& count, optional<int64_t> dim,
                                             const optional<Size>& /*output_size*/) {
    return repeat_each(dim ? with_rank(x, 1) : flatten(x, 0, -1), dim.value_or(0), count);
  });
  rules.add("flip", [](Value x, const Dims& dims) {
    for (const int64_t dim : dims) x = x.rank() == 0 ? x : flip(x, dim);
    return x;
  });
  rules.add("roll", roll);
  rules.add("pixel_shuffle", pixel_shuffle);
  rules.add("pixel_unshuffle", pixel_unshuffle);
  rules.add("channel_shuffle", [](Value x, const Size& groups) {
    return flatten(transpose(unflatten(x, 1, {groups, floor_div(x.size(1), groups)}), 1, 2), 1, 2);
  });
}

}  // namespace taper::aten
