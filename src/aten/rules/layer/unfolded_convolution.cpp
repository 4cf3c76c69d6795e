// A loop takes the kernel a block of taps at a time, so that the patches stay a small multiple of
// the image however large the kernel is.
#include "aten/rules/layer/unfolded_convolution.h"

#include <algorithm>

#include "graph/control.h"

namespace taper::aten::layer {
namespace {

struct KernelAxis {
  Size stride;
  Size dilation;
  Size windows;
  Size passes = 1;
  Size block = 1;     ///< The taps of one pass.
  int64_t spare = 0;  ///< The last block has at most this many taps past the kernel.
};

std::vector<KernelAxis> divide_kernel(Value x, Value weight, const Shape& stride,
                                      const Shape& dilation) {
  // A product this deep is efficient, so more channels need fewer taps.
  constexpr int64_t kDepth = 1024;
  int64_t room =
      std::clamp<int64_t>(kDepth / std::max<int64_t>(weight.size(1).bounds().max, 1), 8, 32);
  std::vector<KernelAxis> axes(stride.size());
  for (int64_t k = std::ssize(axes) - 1; k >= 0; --k) {
    const Size& taps = weight.size(k + 2);
    const Size last_start = x.size(k + 2) - ((taps - 1) * dilation[k]) - 1;
    check_at_least(x.builder(), {last_start}, 0,
                   "a convolution's kernel is larger than its padded input");
    KernelAxis& axis = axes[k];
    axis = {.stride = stride[k],
            .dilation = dilation[k],
            .windows = floor_div(last_start, stride[k]) + 1,
            .block = taps};
    if (taps.bounds().max > room) {
      axis.passes = ceil_div(taps, room);
      axis.block = room == 1 ? 1 : min(ceil_div(taps, axis.passes), room);
      axis.spare = room - 1;
    }
    room /= std::clamp<int64_t>(taps.bounds().max, 1, room);
  }
  return axes;
}

/// Makes two axes of one: the block's taps, and the windows. Copies of the axis, laid end to end
/// and cut into rows that are longer by the dilation, each start one tap later. Unlike a gather,
/// that needs no index and moves whole rows.
Value unfold_taps(Value x, int64_t axis, const KernelAxis& taps) {
  if (taps.block == 1) {
    x = unsqueeze(x, axis);
  } else {
    x = pad(x, axis, 0, taps.dilation);
    const Size row = x.size(axis) + taps.dilation;
    x = flatten(repeat_each(unsqueeze(x, axis), axis, taps.block + 1), axis, axis + 1);
    x = unflatten(slice(x, axis, 0, taps.block * row), axis, {taps.block, row});
  }
  if (taps.stride.is_fixed()) return slice(x, axis + 1, 0, taps.windows, taps.stride.value());
  Builder& builder = x.builder();
  return gather(x, axis + 1, {iota(builder, taps.windows) * integer(builder, taps.stride)});
}

/// [images, groups, filters of a group, windows] for one block of taps. Only a loop has a `pass`.
Value multiply_block(Value x, Value weight, const Size& groups, const std::vector<KernelAxis>& axes,
                     MaybeValue pass) {
  Builder& builder = x.builder();
  const int64_t count = std::ssize(axes);
  for (int64_t k = count - 1; k >= 0; --k) {
    const KernelAxis& taps = axes[k];
    const int64_t axis = x.rank() - count + k;
    if (!pass || taps.passes == 1) {
      x = unfold_taps(x, axis, taps);
    } else {
      const Value first = (*pass % integer(builder, taps.passes)) * integer(builder, taps.block);
      pass = floor_divide(*pass, integer(builder, taps.passes));
      const Size span = ((taps.windows - 1) * taps.stride) + ((taps.block - 1) * taps.dilation) + 1;
      const Value pixels = iota(builder, span) + (first * integer(builder, taps.dilation));
      x = unfold_taps(gather(pad(x, axis, 0, taps.dilation * taps.spare), axis, {pixels}), axis,
                      taps);
      const Value positions = iota(builder, taps.block) + first;
      // A spare tap's weight is zero, and must not meet an infinity.
      const Value is_real = positions < integer(builder, weight.size(k + 2));
      if (taps.spare > 0) x = only_where(along_axis(is_real, axis, x.rank()), x);
      weight = gather(pad(weight, k + 2, 0, taps.spare), k + 2, {positions});
    }
    x = move_axis(x, axis, 2);
  }
  const Value filters = flatten(weight, 1, -1);
  const Size windows = element_count(sizes_from(x, -count));
  return matmul(unflatten(filters, 0, {groups, floor_div(filters.size(0), groups)}),
                reshape(x, {x.size(0), groups, filters.size(1), windows}));
}

}  // namespace

void check_at_least(Builder& builder, const Shape& sizes, int64_t least,
                    const std::string& message) {
  for (const Size& size : sizes) {
    if (size.bounds().min < least)
      check(integer(builder, least) <= integer(builder, size), message);
  }
}

Value unfolded_convolution(Value x, Value weight, const Shape& stride, const Shape& dilation,
                           const Size& groups) {
  const std::vector<KernelAxis> axes = divide_kernel(x, weight, stride, dilation);
  Shape shape = {x.size(0), weight.size(0)};
  Size passes = 1;
  Size windows = 1;
  for (const KernelAxis& axis : axes) {
    shape.push_back(axis.windows);
    passes = passes * axis.passes;
    windows = windows * axis.windows;
  }
  if (passes == 1) return reshape(multiply_block(x, weight, groups, axes, {}), shape);
  const auto add_block = [&](const Values& total, const Values& pass) {
    return ScanStep{.carried = {total[0] + multiply_block(x, weight, groups, axes, pass[0])},
                    .outputs = {}};
  };
  const Value zeros = full(x, {x.size(0), groups, floor_div(weight.size(0), groups), windows}, 0);
  return reshape(scan({zeros}, {iota(x.builder(), passes)}, add_block).carried[0], shape);
}

}  // namespace taper::aten::layer
