#include "aten/rules/layer/images.h"

#include "base/check.h"
#include "base/elements.h"

namespace taper::aten::layer {
namespace {

/// Integer images are computed on as doubles. This bounds each value that is formed on the way.
Value largest_magnitudes(const Primitive& op, size_t spatial_axes, Values operands) {
  for (Value& operand : operands) operand = abs(operand);
  const auto* pool = op.as<prim::Pool>();
  if (pool == nullptr) return on_images(op, spatial_axes, operands);
  if (pool->kind == prim::Pool::Max || pool->kind == prim::Pool::ArgMax) return operands[0];
  double area = 1;
  for (const prim::Window& window : pool->windows) area *= static_cast<double>(window.size);
  return operands[0] * area;
}

}  // namespace

int64_t for_axis(const Dims& values, size_t axis) {
  require(values.size() == 1 || axis < values.size(),
          "a list has too few items for the image's dimensions");
  const int64_t value = values[values.size() == 1 ? 0 : axis];
  // Rules compute with these before a type rule sees them.
  require(value >= INT32_MIN && value <= INT32_MAX, "the window's {} is out of range", value);
  return value;
}

Windows make_windows(const Dims& sizes, const Dims& strides, const Dims& padding,
                     const Dims& dilation) {
  Windows windows;
  windows.reserve(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    windows.push_back({sizes[axis], for_axis(strides.empty() ? sizes : strides, axis),
                       for_axis(dilation, axis), for_axis(padding, axis), for_axis(padding, axis)});
  }
  return windows;
}

Value on_images(const Primitive& op, size_t spatial_axes, Values operands) {
  const Value x = operands[0];
  if (is_integer(x.dtype())) {
    for (Value& operand : operands) operand = cast(operand, DType::Float64);
    if (element_size(x.dtype()) >= 4) {
      check(largest_magnitudes(op, spatial_axes, operands) < 0x1p53,
            "an integer convolution or pool reaches 2**53, past which it would not be exact");
    }
    const Value result = on_images(op, spatial_axes, operands);
    // By way of int64, a sum that is too large wraps around.
    return is_float(result.dtype()) ? cast(cast(result, DType::Int64), x.dtype()) : result;
  }
  if (x.shape().size() != spatial_axes + 1) return x.builder().add(op, operands);
  operands[0] = unsqueeze(x, 0);
  return squeeze(x.builder().add(op, operands), {0});
}

}  // namespace taper::aten::layer
