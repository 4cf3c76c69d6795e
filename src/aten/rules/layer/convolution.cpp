// Convolutions, their gradients, and the patches that they read.
#include "aten/rules/layer/convolution.h"

#include "aten/rules/layer/families.h"
#include "aten/rules/layer/images.h"
#include "aten/rules/layer/varying_convolution.h"
#include "base/check.h"
#include "base/integers.h"
#include "base/layout.h"

namespace taper::aten::layer {
namespace {

using prim::Window;

Dims kernel_of(Value weight) {
  require(weight.rank() > 2, "the weight has rank {}", weight.rank());
  return fixed_dims(sizes_from(weight, 2));
}

Value convolve(Value x, Value weight, MaybeValue bias, const Windows& windows, int64_t groups) {
  return on_images(prim::Convolution{windows, groups}, windows.size(),
                   {x, weight, bias.value_or(full(x, {weight.size(0)}, 0))});
}

Value conv(Value x, Value weight, MaybeValue bias, const Dims& stride, const Dims& padding,
           const Dims& dilation, int64_t groups) {
  return convolve(x, weight, bias, make_windows(kernel_of(weight), stride, padding, dilation),
                  groups);
}

Value conv_of_any_size(Value x, Value weight, MaybeValue bias, const Shape& stride,
                       const Shape& padding, const Shape& dilation, const Size& groups) {
  return varying_convolution(x, weight, bias, stride, padding, dilation, false, {0}, groups);
}

Value conv_with_named_padding(Value x, Value weight, MaybeValue bias, const Shape& stride,
                              const std::string& padding, const Shape& dilation,
                              const Size& groups) {
  if (padding == "valid") return conv_of_any_size(x, weight, bias, stride, {0}, dilation, groups);
  require(padding == "same", "the padding '{}' is unknown", padding);
  require(weight.rank() > 2, "the weight has rank {}", weight.rank());
  if (!is_fixed(weight.shape()) || !is_fixed(stride) || !is_fixed(dilation) || !groups.is_fixed())
    return varying_same_convolution(x, weight, bias, stride, dilation, groups);
  Windows windows = make_windows(kernel_of(weight), fixed_dims(stride), {0}, fixed_dims(dilation));
  for (Window& window : windows) {
    const int64_t total = checked_mul(window.size - 1, window.dilation);
    window.pad_before = total / 2;
    window.pad_after = total - window.pad_before;
  }
  return convolve(x, weight, bias, windows, groups.value());
}

Value conv_transpose(Value x, Value weight, MaybeValue bias, const Dims& stride,
                     const Dims& padding, const Dims& output_padding, int64_t groups,
                     const Dims& dilation) {
  Windows windows = make_windows(kernel_of(weight), stride, padding, dilation);
  for (size_t axis = 0; axis < windows.size(); ++axis)
    windows[axis].pad_after -= for_axis(output_padding, axis);
  return on_images(prim::TransposedConvolution{windows, groups}, windows.size(),
                   {x, weight, bias.value_or(full(x, {weight.size(1) * groups}, 0))});
}

/// The low-level spellings end in flags that choose among PyTorch's kernels.
template <typename... Flags>
Value convolution_with_flags(Value x, Value weight, MaybeValue bias, const Shape& stride,
                             const Shape& padding, const Shape& dilation, bool transposed,
                             const Shape& output_padding, const Size& groups, Flags... /*flags*/) {
  return varying_convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding,
                             groups);
}

/// Crops the spatial axes of x to those of `like`.
Value crop_like(Value x, Value like) {
  for (int64_t axis = 2; axis < x.rank(); ++axis) x = slice(x, axis, 0, like.size(axis));
  return x;
}

Values convolution_backward(Value gradient, Value x, Value weight,
                            const std::optional<Shape>& /*bias_sizes*/, const Dims& stride,
                            const Dims& padding, const Dims& dilation, bool transposed,
                            const Dims& /*output_padding*/, int64_t groups,
                            const std::vector<bool>& wanted) {
  require(wanted.size() == 3, "the output mask has {} items", wanted.size());
  Values results(3, full(x, {0}, 0));
  if (wanted[0]) {
    // The adjoint, with room for the pixels that a last stride left out.
    Dims room = stride;
    for (int64_t& pixels : room) pixels = checked_add(pixels, -1);
    results[0] = crop_like(
        convolution(gradient, weight, {}, stride, padding, dilation, !transposed, room, groups), x);
  }
  if (wanted[1]) {
    // A convolution that sums over the batch, in which stride and dilation change places.
    const auto [image, filter] = transposed ? std::pair(gradient, x) : std::pair(x, gradient);
    const Value grouped = unflatten(image, 1, {groups, weight.size(1)});
    const Value taps = conv(flatten(transpose(grouped, 0, 2), 1, 2), transpose(filter, 0, 1), {},
                            dilation, padding, stride, groups);
    results[1] = crop_like(transpose(taps, 0, 1), weight);
  }
  if (wanted[2]) {
    Dims others = identity_order(gradient.rank());
    std::erase(others, 1);
    results[2] = squeeze(sum(gradient, others), others);
  }
  return results;
}

/// [taps, windows]: the position that each tap reads on a padded axis of this size.
Value tap_positions(Builder& builder, const Window& window, const Size& padded) {
  require(std::min({window.size, window.stride, window.dilation}) > 0,
          "a window's size, stride or dilation is not positive");
  const Size span = (Size(window.size - 1) * window.dilation) + 1;
  const Value starts = iota(builder, floor_div(padded - span, window.stride) + 1);
  return unsqueeze(iota(builder, window.size) * integer(builder, window.dilation), 1) +
         (starts * integer(builder, window.stride));
}

Value im2col(Value x, const Dims& kernel, const Dims& dilation, const Dims& padding,
             const Dims& stride) {
  for (const Window& window : make_windows(kernel, stride, padding, dilation)) {
    // Each pass takes the first of the two last axes, and moves its taps and windows to the end.
    x = pad(x, -2, window.pad_before, window.pad_after);
    const Value positions = tap_positions(x.builder(), window, x.size(-2));
    x = transpose(gather(x, -2, {positions}), -2, -1);
  }
  // Now the axes end in channel, tap row, tap column, window row and window column.
  return flatten(flatten(x, -5, -3), -2, -1);
}

Value col2im(Value x, const Shape& sizes, const Dims& kernel, const Dims& dilation,
             const Dims& padding, const Dims& stride) {
  const Windows windows = make_windows(kernel, stride, padding, dilation);
  require(windows.size() == 2 && sizes.size() == 2, "it takes two spatial dimensions");
  const auto padded = [&](int axis) { return sizes[axis] + (Size(2) * windows[axis].pad_before); };
  const Values positions = {tap_positions(x.builder(), windows[0], padded(0)),
                            tap_positions(x.builder(), windows[1], padded(1))};
  x = unflatten(x, -2, {floor_div(x.size(-2), Size(kernel[0]) * kernel[1]), kernel[0], kernel[1]});
  x = unflatten(x, -1, {positions[0].size(1), positions[1].size(1)});
  for (const int axis : {1, 0}) {
    // The passes of im2col, undone in reverse.
    x = transpose(x, -2, -1);
    Shape shape(x.shape().begin(), x.shape().end() - 3);
    shape.insert(shape.end(), {padded(axis), x.size(-1)});
    x = put_adding(full(x, shape, 0), -2, {positions[axis]}, x);
    x = slice(x, -2, windows[axis].pad_before, sizes[axis]);
  }
  return x;
}

}  // namespace

Value convolution(Value x, Value weight, MaybeValue bias, const Dims& stride, const Dims& padding,
                  const Dims& dilation, bool transposed, const Dims& output_padding,
                  int64_t groups) {
  return transposed
             ? conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation)
             : conv(x, weight, bias, stride, padding, dilation, groups);
}

void add_convolution_rules(Rules& rules) {
  rules.add("conv1d conv2d conv3d", conv_of_any_size);
  rules.add("conv1d.padding conv2d.padding conv3d.padding _convolution_mode",
            conv_with_named_padding);
  rules.add("conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
            [](Value x, Value weight, MaybeValue bias, const Shape& stride, const Shape& padding,
               const Shape& output_padding, const Size& groups, const Shape& dilation) {
              return varying_convolution(x, weight, bias, stride, padding, dilation, true,
                                         output_padding, groups);
            });
  rules.add("convolution", varying_convolution);
  rules.add("_convolution", convolution_with_flags<bool, bool, bool, bool>);
  rules.add("_convolution.deprecated", convolution_with_flags<bool, bool, bool>);
  rules.add("conv_tbc", [](Value x, Value weight, Value bias, int64_t padding) {
    const Value filter = permute(weight, {2, 1, 0});
    return permute(conv(permute(x, {1, 2, 0}), filter, bias, {1}, {padding}, {1}, 1), {2, 0, 1});
  });
  rules.add("convolution_backward", convolution_backward);
  rules.add("im2col", im2col);
  rules.add("col2im", col2im);
}

}  // namespace taper::aten::layer
