// Convolution, pooling and resizing.
#include "aten/rules/layer/families.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/integers.h"

namespace taper::aten {
namespace {

using prim::Pool;
using prim::Resize;
using prim::Window;
using std::optional;
using Factors = optional<std::vector<double>>;

/// One number stands for all axes.
int64_t for_axis(const Dims& values, size_t axis) {
  require(values.size() == 1 || axis < values.size(),
          "a list has too few items for the image's dimensions");
  return values[values.size() == 1 ? 0 : axis];
}

std::vector<Window> make_windows(const Dims& sizes, const Dims& strides, const Dims& padding,
                                 const Dims& dilation) {
  std::vector<Window> windows;
  windows.reserve(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    windows.push_back({sizes[axis], for_axis(strides.empty() ? sizes : strides, axis),
                       for_axis(dilation, axis), for_axis(padding, axis), for_axis(padding, axis)});
  }
  return windows;
}

Dims kernel_of(Value weight) {
  require(weight.rank() > 2, "the weight has rank {}", weight.rank());
  return fixed_dims({weight.shape().begin() + 2, weight.shape().end()});
}

/// Adds the primitive, with a batch axis around it if the image has none.
Value on_images(const Primitive& op, size_t spatial_axes, Values operands) {
  if (operands[0].shape().size() != spatial_axes + 1)
    return operands[0].builder().add(op, operands);
  operands[0] = unsqueeze(operands[0], 0);
  return squeeze(operands[0].builder().add(op, operands), {0});
}

Value convolve(Value x, Value weight, optional<Value> bias, const std::vector<Window>& windows,
               int64_t groups) {
  return on_images(prim::Convolution{windows, groups}, windows.size(),
                   {x, weight, bias.value_or(full(x, {weight.size(0)}, 0))});
}

Value conv(Value x, Value weight, optional<Value> bias, const Dims& stride, const Dims& padding,
           const Dims& dilation, int64_t groups) {
  return convolve(x, weight, bias, make_windows(kernel_of(weight), stride, padding, dilation),
                  groups);
}

Value conv_with_named_padding(Value x, Value weight, optional<Value> bias, const Dims& stride,
                              const std::string& padding, const Dims& dilation, int64_t groups) {
  require(padding == "same" || padding == "valid", "the padding '{}' is unknown", padding);
  std::vector<Window> windows = make_windows(kernel_of(weight), stride, {0}, dilation);
  for (Window& window : windows) {
    const int64_t total = padding == "same" ? checked_mul(window.size - 1, window.dilation) : 0;
    window.pad_before = total / 2;
    window.pad_after = total - window.pad_before;
  }
  return convolve(x, weight, bias, windows, groups);
}

Value conv_transpose(Value x, Value weight, optional<Value> bias, const Dims& stride,
                     const Dims& padding, const Dims& output_padding, int64_t groups,
                     const Dims& dilation) {
  std::vector<Window> windows = make_windows(kernel_of(weight), stride, padding, dilation);
  for (size_t axis = 0; axis < windows.size(); ++axis)
    windows[axis].pad_after -= for_axis(output_padding, axis);
  return on_images(prim::TransposedConvolution{windows, groups}, windows.size(),
                   {x, weight, bias.value_or(full(x, {weight.size(1) * groups}, 0))});
}

template <Pool::Kind kKind>
Value max_pool(Value x, const Dims& kernel, const Dims& stride, const Dims& padding,
               const Dims& dilation, bool ceil) {
  return on_images(Pool{kKind, make_windows(kernel, stride, padding, dilation), ceil},
                   kernel.size(), {x});
}

Value average_pool(Value x, const Dims& kernel, const Dims& stride, const Dims& padding, bool ceil,
                   bool counts_padding) {
  const Pool::Kind kind = counts_padding ? Pool::PaddedMean : Pool::Mean;
  return on_images(Pool{kind, make_windows(kernel, stride, padding, {1}), ceil}, kernel.size(),
                   {x});
}

Value adaptive_average_pool(Value x, const Shape& sizes) {
  return on_images(Resize{Resize::Area, sizes, std::vector<double>(sizes.size()), false},
                   sizes.size(), {x});
}

Value adaptive_max_pool(Pool::Kind kind, Value x, const Dims& sizes) {
  std::vector<Window> windows;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const int64_t size = x.size(axis - std::ssize(sizes)).value();
    if (sizes[axis] <= 0 || size % sizes[axis] != 0)
      unsupported("the output size {} does not divide {}", sizes[axis], size);
    windows.push_back({.size = size / sizes[axis], .stride = size / sizes[axis]});
  }
  return on_images(Pool{kind, windows, false}, sizes.size(), {x});
}

Value resize(Resize op, Value x) {
  if (op.kind != Resize::Nearest && op.kind != Resize::NearestExact)
    return x.builder().add(op, {x});
  // PyTorch's kernel for small images ignores the factor of an axis that keeps or doubles its size.
  const bool is_small = op.kind == Resize::Nearest && x.rank() == 4 && op.sizes.size() == 2 &&
                        always_less(op.sizes[0] + op.sizes[1], 129);
  for (int64_t axis = 0; is_small && axis < 2; ++axis) {
    for (const int ratio : {1, 2}) {
      if (op.factors[axis] > 0 && op.sizes[axis] == x.size(axis + 2) * ratio)
        op.factors[axis] = ratio;
    }
  }
  // Masks are often uint8, which a float holds exactly.
  return cast(x.builder().add(op, {x.dtype() == DType::UInt8 ? cast(x, DType::Float32) : x}),
              x.dtype());
}

template <Resize::Kind kKind>
Value interpolate(Value x, const optional<Shape>& sizes, bool align_corners,
                  const Factors& factors) {
  require(sizes.has_value() != factors.has_value(), "either a size or a scale is needed");
  Resize op{kKind, sizes.value_or(Shape()), factors.value_or(std::vector<double>()), align_corners};
  for (int64_t axis = 0; axis < std::ssize(op.factors); ++axis) {
    const Size& size = x.size(axis + 2);
    const int64_t whole = truncate_to_integer(op.factors[axis]);
    op.sizes.push_back(
        static_cast<double>(whole) == op.factors[axis]
            ? size * whole
            : truncate_to_integer(static_cast<double>(size.value()) * op.factors[axis]));
  }
  op.factors.resize(op.sizes.size());
  return resize(op, x);
}

template <Resize::Kind kKind>
Value nearest(Value x, const optional<Shape>& sizes, const Factors& factors) {
  return interpolate<kKind>(x, sizes, false, factors);
}

template <Resize::Kind kKind>
Value interpolate_2d(Value x, const Shape& sizes, bool align_corners, optional<double> rows,
                     optional<double> columns) {
  return resize({kKind, sizes, {rows.value_or(0), columns.value_or(0)}, align_corners}, x);
}

}  // namespace

void add_image_rules(Rules& rules) {
  rules.add("conv1d conv2d conv3d", conv);
  rules.add("conv1d.padding conv2d.padding conv3d.padding", conv_with_named_padding);
  rules.add("conv_transpose1d conv_transpose2d.input conv_transpose3d.input", conv_transpose);
  rules.add("convolution", [](Value x, Value weight, optional<Value> bias, const Dims& stride,
                              const Dims& padding, const Dims& dilation, bool transposed,
                              const Dims& output_padding, int64_t groups) {
    return transposed
               ? conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation)
               : conv(x, weight, bias, stride, padding, dilation, groups);
  });

  rules.add("max_pool1d max_pool2d max_pool3d", max_pool<Pool::Max>);
  rules.add("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices",
            [](Value x, const Dims& kernel, const Dims& stride, const Dims& padding,
               const Dims& dilation, bool ceil) {
              return Values{max_pool<Pool::Max>(x, kernel, stride, padding, dilation, ceil),
                            max_pool<Pool::ArgMax>(x, kernel, stride, padding, dilation, ceil)};
            });
  rules.add("avg_pool1d", average_pool);
  rules.add("avg_pool2d avg_pool3d",
            [](Value x, const Dims& kernel, const Dims& stride, const Dims& padding, bool ceil,
               bool counts_padding, optional<int64_t> divisor) {
              if (divisor) unsupported("divisor_override is not supported");
              return average_pool(x, kernel, stride, padding, ceil, counts_padding);
            });
  rules.add(
      "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
      "_adaptive_avg_pool3d",
      adaptive_average_pool);
  rules.add("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
            [](Value x, const Dims& sizes) {
              return Values{adaptive_max_pool(Pool::Max, x, sizes),
                            adaptive_max_pool(Pool::ArgMax, x, sizes)};
            });

  rules.add("upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest3d.vec",
            nearest<Resize::Nearest>);
  rules.add(
      "_upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec",
      nearest<Resize::NearestExact>);
  rules.add("upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec",
            interpolate<Resize::Linear>);
  rules.add("upsample_bicubic2d.vec", interpolate<Resize::Cubic>);
  rules.add("upsample_bilinear2d", interpolate_2d<Resize::Linear>);
  rules.add("upsample_bicubic2d", interpolate_2d<Resize::Cubic>);
  rules.add("upsample_nearest2d",
            [](Value x, const Shape& sizes, optional<double> rows, optional<double> columns) {
              return interpolate_2d<Resize::Nearest>(x, sizes, false, rows, columns);
            });
}

}  // namespace taper::aten
