// Pools, and their inverses.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/images.h"
#include "base/check.h"
#include "base/elements.h"

namespace taper::aten::layer {
namespace {

using prim::Pool;
using prim::Reduce;

template <Pool::Kind kKind>
Value max_pool(Value x, const Dims& kernel, const Dims& stride, const Dims& padding,
               const Dims& dilation, bool ceil) {
  return on_images(Pool{kKind, make_windows(kernel, stride, padding, dilation), ceil},
                   kernel.size(), {x});
}

Values max_pool_with_indices(Value x, const Dims& kernel, const Dims& stride, const Dims& padding,
                             const Dims& dilation, bool ceil) {
  return {max_pool<Pool::Max>(x, kernel, stride, padding, dilation, ceil),
          max_pool<Pool::ArgMax>(x, kernel, stride, padding, dilation, ceil)};
}

Value average_pool(Value x, const Dims& kernel, const Dims& stride, const Dims& padding, bool ceil,
                   bool counts_padding) {
  const Pool::Kind kind = counts_padding ? Pool::PaddedMean : Pool::Mean;
  return on_images(Pool{kind, make_windows(kernel, stride, padding, {1}), ceil}, kernel.size(),
                   {x});
}

Value average_pool_with_divisor(Value x, const Dims& kernel, const Dims& stride,
                                const Dims& padding, bool ceil, bool counts_padding,
                                std::optional<double> divisor) {
  const Value plain = average_pool(x, kernel, stride, padding, ceil, counts_padding);
  if (!divisor) return plain;
  require(*divisor != 0, "the divisor is zero");
  // With its padding written out, every window is whole, and its mean is a fixed part of its sum.
  Value padded = is_float(x.dtype()) ? x : cast(x, DType::Float64);
  double area = 1;
  int64_t axis = -std::ssize(kernel);
  for (const prim::Window& window : make_windows(kernel, stride, padding, {1})) {
    const Size covered = ((plain.size(axis) - 1) * window.stride) + window.size;
    padded = pad(padded, axis, window.pad_before, covered - x.size(axis) - window.pad_before);
    area *= static_cast<double>(window.size);
    ++axis;
  }
  const Value means = average_pool(padded, kernel, stride, {0}, false, true);
  if (is_float(x.dtype())) return means * (area / *divisor);
  return cast(unary(prim::Unary::Round, means * area) / *divisor, x.dtype());
}

Value adaptive_average_pool(Value x, const Shape& sizes) {
  const prim::Resize op{prim::Resize::Area, sizes, std::vector<double>(sizes.size()), false};
  return on_images(op, sizes.size(), {x});
}

/// [outputs, taps]: the flat positions in each window of an adaptive pool. A window that is
/// shorter than the longest repeats its last position.
Value adaptive_windows(Builder& builder, const Shape& image, const Shape& sizes) {
  const auto number = [&](const Size& size) { return integer(builder, size); };
  Value flat = reshape(number(0), {1, 1});
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Size& in = image[axis];
    const Size out = max(sizes[axis], 1);
    const Value scaled = unsqueeze(iota(builder, sizes[axis]), 1) * number(in);
    const Value first = floor_divide(scaled, number(out));
    const Value last = floor_divide(scaled + number(in - 1), number(out));
    const Value own = minimum(first + iota(builder, min(ceil_div(in, out) + 1, in)), last);
    flat = (unsqueeze(unsqueeze(flat, 2), 1) * number(in)) + unsqueeze(own, 1);
    flat = flatten(flatten(flat, 2, 3), 0, 1);
  }
  return flat;
}

Values adaptive_max_pool(Value x, const Shape& sizes) {
  const int64_t first = -std::ssize(sizes);
  const Shape image = sizes_from(x, first);
  Dims kernel;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Size ratio = floor_div(image[axis], max(sizes[axis], 1));
    if (ratio.is_fixed() && ratio * sizes[axis] == image[axis]) kernel.push_back(ratio.value());
  }
  // A pool's kernels run across its windows, so they suit narrow ones.
  constexpr int64_t kWidestPool = 16;
  if (kernel.size() == sizes.size() && kernel.back() <= kWidestPool)
    return max_pool_with_indices(x, kernel, {}, {0}, {1}, false);

  const Value positions = adaptive_windows(x.builder(), image, sizes);
  const Value pixels = flatten(x, first, -1);
  const Value taps =
      element_count(sizes) == 1 ? unsqueeze(pixels, -2) : gather(pixels, -1, {positions});
  const Value best = reduce(Reduce::Max, taps, {-1});
  // PyTorch reports the first of equal maxima, but the last NaN.
  const auto first_largest = [](Value all) {
    return all.builder().add(prim::ArgReduce{true, all.rank() - 1}, {all});
  };
  const Value last = integer(x.builder(), positions.size(1) - 1);
  const Value tap = select(is_nan(best), last - first_largest(flip(taps, -1)), first_largest(taps));
  const Value starts = unsqueeze(iota(x.builder(), positions.size(0)), 1) * (last + 1);
  const Value place = gather(flatten(positions, 0, 1), 0, {starts + tap});
  return {unflatten(squeeze(best, {-1}), -1, sizes), unflatten(squeeze(place, {-1}), -1, sizes)};
}

/// Puts each element at the flat position that `indices` gives, in a plane of these sizes.
Value unpool(Value x, Value indices, const Shape& sizes, bool adds) {
  const int64_t first = -std::ssize(sizes);
  const auto planes = [&](Value image) { return flatten(flatten(image, first, -1), 0, -2); };
  const Value rows = planes(x);
  const Value zeros = full(x, {rows.size(0), element_count(sizes)}, 0);
  const Values at = coordinates_along(planes(indices), 1);
  Shape shape = x.shape();
  std::ranges::copy(sizes, shape.end() + first);
  return reshape(adds ? put_adding(zeros, 0, at, rows) : put(zeros, 0, at, rows), shape);
}

template <int kAxes>
Value max_pool_backward(Value gradient, Value x, const Dims& /*kernel*/, const Dims& /*stride*/,
                        const Dims& /*padding*/, const Dims& /*dilation*/, bool /*ceil*/,
                        Value indices) {
  return unpool(gradient, indices, sizes_from(x, -kAxes), true);
}

}  // namespace

void add_pooling_rules(Rules& rules) {
  rules.add("max_pool1d max_pool2d max_pool3d", max_pool<Pool::Max>);
  rules.add("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices",
            max_pool_with_indices);
  rules.add("avg_pool1d", average_pool);
  rules.add("avg_pool2d avg_pool3d", average_pool_with_divisor);
  rules.add(
      "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
      "_adaptive_avg_pool3d",
      adaptive_average_pool);
  rules.add("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptive_max_pool);

  rules.add("max_unpool2d", [](Value x, Value indices, const Shape& sizes) {
    return unpool(x, indices, sizes, false);
  });
  rules.add("max_unpool3d",
            [](Value x, Value indices, const Shape& sizes, const Dims& /*stride*/,
               const Dims& /*padding*/) { return unpool(x, indices, sizes, false); });
  rules.add("max_pool2d_with_indices_backward", max_pool_backward<2>);
  rules.add("max_pool3d_with_indices_backward", max_pool_backward<3>);
}

}  // namespace taper::aten::layer
