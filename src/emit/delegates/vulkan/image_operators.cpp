// ExecuTorch's operators on images, which all take textures that are packed along the channels.
#include <algorithm>

#include "base/elements.h"
#include "base/integers.h"
#include "emit/delegates/vulkan/images.h"
#include "emit/delegates/vulkan/operators.h"
#include "emit/delegates/vulkan/quantized_operators.h"
#include "graph/ops.h"

namespace taper::emit::vulkan {
namespace {

using namespace prim;

bool is_pointwise(const Convolution& op) {
  return std::ranges::all_of(op.windows, [](const Window& window) { return window.size == 1; });
}

bool is_depthwise(const Convolution& op, const Dims& filter) {
  return filter[0] == op.groups && filter[1] == 1;
}

bool takes_general_depthwise_shader(const Convolution& op, const Dims& filter) {
  const bool has_own_shader = filter[2] == filter[3] && (filter[2] == 3 || filter[2] == 5);
  return is_depthwise(op, filter) && !has_own_shader;
}

/// ExecuTorch packs a filter into a two-dimensional texture, in one of two ways that the device
/// chooses.
bool filter_fits(int64_t outputs, int64_t inputs, const std::vector<Window>& windows,
                 const Specs& specs) {
  const int64_t texels =
      std::max(ceil_div(inputs, kLanes) * windows[1].size, ceil_div(outputs, kLanes));
  return texels * kLanes <= specs.texture_limits[0] &&
         texels * windows[0].size <= specs.texture_limits[1];
}

OperatorCall convolution_call(const Graph& graph, const Node& node,
                              const std::vector<Window>& windows, int64_t groups) {
  Shape output_padding;
  for (const Window& window : windows)
    output_padding.emplace_back(window.pad_before - window.pad_after);
  const bool has_bias = splat_value(graph, node.operands[2]) != 0;
  return {"aten.convolution.default",
          Accepts::Image,
          {Operand{node.operands[0]}, Weight{node.operands[1]},
           has_bias ? Argument(Weight{node.operands[2]}) : kNone, each(windows, &Window::stride),
           each(windows, &Window::pad_before), each(windows, &Window::dilation),
           node.op.is<TransposedConvolution>(), output_padding, groups}};
}

Choice choose_convolution(const Graph& graph, const Node& node, const Specs& specs) {
  if (!graph[node.operands[1]].is_constant || !graph[node.operands[2]].is_constant)
    return Refusal{"its weights are not constant"};
  if (node.type.shape[0] != 1) return Refusal{"ExecuTorch convolves one image at a time"};
  if (std::optional<OperatorCall> narrow = quantized_convolution(graph, node, specs))
    return *narrow;
  const Dims filter = fixed_dims(graph[node.operands[1]].type.shape);
  Refusal too_large{"its filter exceeds the texture limits"};
  if (const auto* op = node.op.as<Convolution>()) {
    if (!has_usable_groups(*op, filter))
      return Refusal{"ExecuTorch mixes up groups of these sizes"};
    if (!has_usable_strides(*op, filter))
      return Refusal{"ExecuTorch has no depthwise shader for this size, stride and dilation"};
    if (!has_usable_padding(*op, filter, graph[node.operands[0]].type.shape))
      return Refusal{"ExecuTorch cannot pad its input"};
    if (!filter_fits(filter[0], filter[1], op->windows, specs)) return too_large;
    return convolution_call(graph, node, op->windows, op->groups);
  }
  const auto& op = *node.op.as<TransposedConvolution>();
  const auto is_plain = [](const Window& window) {
    const int64_t extension = window.pad_before - window.pad_after;
    return window.dilation == 1 && extension >= 0 && extension < window.stride;
  };
  if (op.groups != 1 || !std::ranges::all_of(op.windows, is_plain))
    return Refusal{"ExecuTorch's transposed convolution has no groups or dilation"};
  if (!filter_fits(filter[1], filter[0], op.windows, specs)) return too_large;
  return convolution_call(graph, node, op.windows, 1);
}

Choice choose_pool(const Pool& op, Operand image) {
  if (op.kind == Pool::ArgMax)
    return Refusal{"ExecuTorch finds pooling indices only beside the maxima"};
  const Shape sizes = each(op.windows, &Window::size);
  const Shape strides = each(op.windows, &Window::stride);
  const Shape padding = each(op.windows, &Window::pad_before);
  if (op.kind == Pool::Max) {
    return OperatorCall{
        "aten.max_pool2d.default",
        Accepts::Image,
        {image, sizes, strides, padding, each(op.windows, &Window::dilation), op.ceil}};
  }
  return OperatorCall{
      "aten.avg_pool2d.default",
      Accepts::Image,
      {image, sizes, strides, padding, op.ceil, op.kind == Pool::PaddedMean, kNone}};
}

/// ExecuTorch samples by the ratio of the sizes, whatever the factor, and its nearest neighbor is
/// the one nearest to the center. So it agrees with PyTorch only for some sizes.
bool samples_like_pytorch(const Resize& op, size_t axis, int64_t from) {
  const int64_t to = op.sizes[axis].value();
  if (op.kind == Resize::Linear && op.align_corners) return to > 1;
  const double factor = op.factors[axis];
  if (factor > 0 && static_cast<double>(from) * factor != static_cast<double>(to)) return false;
  return op.kind == Resize::Linear || (op.kind <= Resize::NearestExact && to % from == 0);
}

Choice choose_resize(const Resize& op, Operand image, const Shape& from, const Specs& specs) {
  if (specs.require_dynamic_shapes || !is_fixed(from) || !is_fixed(op.sizes))
    return Refusal{"ExecuTorch resizes only images of a fixed size"};
  if (!samples_like_pytorch(op, 0, from[2].value()) ||
      !samples_like_pytorch(op, 1, from[3].value()))
    return Refusal{"ExecuTorch would sample at other positions"};
  if (op.kind != Resize::Linear)
    return OperatorCall{"aten.upsample_nearest2d.vec", Accepts::Image, {image, op.sizes, kNone}};
  return OperatorCall{
      "aten.upsample_bilinear2d.vec", Accepts::Image, {image, op.sizes, op.align_corners, kNone}};
}

}  // namespace

Shape each(const std::vector<Window>& windows, int64_t Window::* field) {
  Shape values;
  for (const Window& window : windows) values.emplace_back(window.*field);
  return values;
}

bool has_usable_groups(const Convolution& op, const Dims& filter) {
  if (op.groups == 1 || is_depthwise(op, filter)) return true;
  return !is_pointwise(op) && filter[1] % kLanes == 0 && filter[0] / op.groups % kLanes == 0;
}

bool has_usable_strides(const Convolution& op, const Dims& filter) {
  return !takes_general_depthwise_shader(op, filter) ||
         each(op.windows, &Window::stride) == each(op.windows, &Window::dilation);
}

bool has_usable_padding(const Convolution& op, const Dims& filter, const Shape& image) {
  // These shaders take the texture's border for the padding, but a smaller image ends before it.
  const bool reads_stale_texels =
      !is_fixed(image) && (is_pointwise(op) || is_depthwise(op, filter));
  // The general depthwise shader loses its place in the filter at the image's right edge.
  if (takes_general_depthwise_shader(op, filter) && op.windows[1].pad_after > 0) return false;
  return std::ranges::all_of(op.windows, [&](const Window& window) {
    return window.pad_before == window.pad_after && (window.pad_after == 0 || !reads_stale_texels);
  });
}

Choice choose_image_operator(const Graph& graph, const Node& node, const Specs& specs) {
  const Operand image{node.operands[0]};
  const TensorType& input = graph[image.node].type;
  if (input.rank() != 4 || !is_float(input.dtype))
    return Refusal{"ExecuTorch takes only two-dimensional images of floats"};
  if (!fits(input, kImage, specs) || !fits(node.type, kImage, specs))
    return Refusal{"the image exceeds the texture limits"};
  if (const auto* pool = node.op.as<Pool>()) return choose_pool(*pool, image);
  if (const auto* resize = node.op.as<Resize>())
    return choose_resize(*resize, image, input.shape, specs);
  return choose_convolution(graph, node, specs);
}

}  // namespace taper::emit::vulkan
