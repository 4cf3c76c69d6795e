// What convolutions, pools and resizing have in common.
#pragma once

#include <vector>

#include "aten/rules/layer/maths.h"

namespace taper::aten::layer {

using Windows = std::vector<prim::Window>;

/// One number stands for all axes.
int64_t for_axis(const Dims& values, size_t axis);
/// Without strides, the windows lie side by side.
Windows make_windows(const Dims& sizes, const Dims& strides, const Dims& padding,
                     const Dims& dilation);
/// Adds the primitive, with a batch axis around it if the image has none. Integers go through
/// float64, which is exact up to 2^53, and their results are truncated.
Value on_images(const Primitive& op, size_t spatial_axes, Values operands);

}  // namespace taper::aten::layer
