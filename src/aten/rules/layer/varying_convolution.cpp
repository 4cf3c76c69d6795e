// Convolutions whose windows, groups or number of filters vary, which the primitives need fixed.
#include "aten/rules/layer/varying_convolution.h"

#include <utility>

#include "aten/rules/layer/convolution.h"
#include "aten/rules/layer/unfolded_convolution.h"
#include "base/check.h"
#include "graph/control.h"

namespace taper::aten::layer {
namespace {

/// One size stands for all axes.
Shape for_each_axis(const Shape& sizes, Value weight) {
  const int64_t axes = weight.rank() - 2;
  require(sizes.size() == 1 || std::ssize(sizes) == axes, "a list has {} items for {} dimensions",
          sizes.size(), axes);
  return sizes.size() == 1 ? Shape(axes, sizes[0]) : sizes;
}

/// From the first tap to the last, along each axis.
Shape reach_of(Value weight, const Shape& dilation) {
  Shape reach = sizes_from(weight, 2);
  for (size_t k = 0; k < reach.size(); ++k) reach[k] = (reach[k] - 1) * dilation[k];
  return reach;
}

/// Pads the last axes. A negative amount crops.
Value pad_image(Value x, const Shape& before, const Shape& after) {
  const int64_t axes = std::ssize(before);
  for (int64_t k = 0; k < axes; ++k) x = pad(x, k - axes, before[k], after[k]);
  return x;
}

/// The groups as a count of passes that varies, and a fixed number of groups in each.
std::pair<Size, int64_t> passes_over(const Size& groups) {
  if (groups.is_fixed()) return {1, groups.value()};
  if (!groups.symbol_name().empty()) return {groups, 1};
  const Size::Operation last = groups.split();
  if (last.kind != Size::Operation::Mul || !last.right.is_fixed() || last.right.value() < 1)
    return {groups, 1};
  return {last.left, last.right.value()};
}

/// A loop around a convolution with fixed groups. That is one pass for each image where the groups
/// are a batch of images with filters of their own.
Value convolve_by_groups(Value x, Value weight, const Size& groups,
                         const std::function<Value(Value, Value, int64_t)>& convolve_fixed) {
  if (groups.is_fixed()) return convolve_fixed(x, weight, groups.value());
  const Size passes = passes_over(groups).first;
  const int64_t together = passes_over(groups).second;
  const auto by_pass = [&](Value all, int64_t axis) {
    return move_axis(unflatten(all, axis, {passes, floor_div(all.size(axis), passes)}), axis, 0);
  };
  const auto pass = [&](const Values& /*carried*/, const Values& rows) {
    return ScanStep{.carried = {}, .outputs = {convolve_fixed(rows[0], rows[1], together)}};
  };
  const Value results = scan({}, {by_pass(x, 1), by_pass(weight, 0)}, pass).outputs[0];
  return flatten(move_axis(results, 0, 1), 1, 2);
}

/// A transposed convolution is a plain one, with the kernel mirrored, over pixels that are spaced
/// out by the stride. Nothing is cropped.
Value unfolded_transposed_convolution(Value x, Value weight, const Shape& stride,
                                      const Shape& dilation, const Size& groups) {
  for (int64_t axis = 2; const Size& step : stride) {
    const Size length = ((x.size(axis) - 1) * step) + 1;
    const Value spaced = pad(unsqueeze(x, axis + 1), axis + 1, 0, step - 1);
    x = slice(flatten(spaced, axis, axis + 1), axis, 0, length);
    weight = flip(weight, axis++);
  }
  const Value grouped = unflatten(weight, 0, {groups, floor_div(weight.size(0), groups)});
  const Shape reach = reach_of(weight, dilation);
  return unfolded_convolution(pad_image(x, reach, reach), flatten(transpose(grouped, 1, 2), 0, 1),
                              Shape(stride.size(), 1), dilation, groups);
}

/// It takes a batch of images, and lists with an item for each axis. There is no bias.
Value convolve_batch(Value x, Value weight, const Shape& stride, const Shape& padding,
                     const Shape& dilation, bool transposed, const Shape& output_padding,
                     const Size& groups) {
  const bool has_fixed_taps = floor_div(weight.size(0), passes_over(groups).first).is_fixed() &&
                              is_fixed(sizes_from(weight, 2)) && is_fixed(stride) &&
                              is_fixed(dilation);
  const auto with_fixed_taps = [&](const Dims& before, const Dims& extra) {
    return convolve_by_groups(x, weight, groups, [&](Value image, Value filters, int64_t count) {
      return convolution(image, filters, {}, fixed_dims(stride), before, fixed_dims(dilation),
                         transposed, extra, count);
    });
  };
  if (has_fixed_taps && is_fixed(padding) && is_fixed(output_padding))
    return with_fixed_taps(fixed_dims(padding), fixed_dims(output_padding));
  if (!transposed) {
    x = pad_image(x, padding, padding);
    return has_fixed_taps ? with_fixed_taps({0}, {0})
                          : unfolded_convolution(x, weight, stride, dilation, groups);
  }
  Value y = has_fixed_taps ? with_fixed_taps({0}, {0})
                           : unfolded_transposed_convolution(x, weight, stride, dilation, groups);
  for (int64_t k = 0; k < std::ssize(padding); ++k)
    y = pad(y, k + 2, -padding[k], output_padding[k] - padding[k]);
  return y;
}

}  // namespace

Value varying_convolution(Value x, Value weight, MaybeValue bias, const Shape& stride,
                          const Shape& padding, const Shape& dilation, bool transposed,
                          const Shape& output_padding, const Size& groups) {
  require(weight.rank() > 2, "the weight has rank {}", weight.rank());
  const Shape kernel = sizes_from(weight, 2);
  if (weight.size(0).is_fixed() && is_fixed(kernel) && is_fixed(stride) && is_fixed(padding) &&
      is_fixed(dilation) && is_fixed(output_padding) && groups.is_fixed()) {
    return convolution(x, weight, bias, fixed_dims(stride), fixed_dims(padding),
                       fixed_dims(dilation), transposed, fixed_dims(output_padding),
                       groups.value());
  }
  const bool is_batch = x.rank() == weight.rank();
  require(is_batch || x.rank() + 1 == weight.rank(), "the input has rank {}, and the weight {}",
          x.rank(), weight.rank());
  Builder& builder = x.builder();
  for (const Shape& sizes : {kernel, stride, dilation, Shape{groups}})
    check_at_least(builder, sizes, 1, "a convolution's kernel, stride, dilation or groups are 0");
  for (const Shape& sizes : {padding, output_padding})
    check_at_least(builder, sizes, 0, "a convolution's padding is negative");

  Value y =
      convolve_batch(with_rank(x, weight.rank()), weight, for_each_axis(stride, weight),
                     for_each_axis(padding, weight), for_each_axis(dilation, weight), transposed,
                     for_each_axis(transposed ? output_padding : Shape{0}, weight), groups);
  if (bias) y = y + along_axis(reshape(*bias, {y.size(1)}), 1, y.rank());
  return is_batch ? y : squeeze(y, {0});
}

Value varying_same_convolution(Value x, Value weight, MaybeValue bias, const Shape& stride,
                               const Shape& dilation, const Size& groups) {
  Shape before;
  Shape after;
  for (const Size& total : reach_of(weight, for_each_axis(dilation, weight))) {
    before.push_back(floor_div(total, 2));
    after.push_back(total - before.back());
  }
  return varying_convolution(pad_image(x, before, after), weight, bias, stride, {0}, dilation,
                             false, {0}, groups);
}

}  // namespace taper::aten::layer
