#include <algorithm>
#include <cmath>
#include <utility>

#include "base/layout.h"
#include "graph/ops.h"
#include "graph/resampling.h"
#include "openvino/translate/layers.h"

namespace taper::openvino {
namespace {

using prim::Resize;
using prim::Window;

Dims each(const std::vector<Window>& windows, const auto& field) {
  Dims values(windows.size());
  std::ranges::transform(windows, values.begin(), field);
  return values;
}

std::vector<Attribute> attributes_of(const std::vector<Window>& windows) {
  const auto pad_after = [](const Window& window) {
    return std::max<int64_t>(window.pad_after, 0);
  };
  return {{"strides", each(windows, &Window::stride)},
          {"dilations", each(windows, &Window::dilation)},
          {"pads_begin", each(windows, &Window::pad_before)},
          {"pads_end", each(windows, pad_after)},
          {"auto_pad", "explicit"}};
}

/// With groups, OpenVINO's filters have an axis for them.
Port convolve(const Site& site, const std::string& type, std::vector<Attribute> attributes,
              int64_t groups) {
  Port filter = site.in(1);
  if (groups > 1) {
    Shape shape = site.operand(1).type.shape;
    shape[0] = floor_div(shape[0], groups);
    shape.insert(shape.begin(), groups);
    filter = site.reshape(filter, shape);
  }
  const std::string name = (groups > 1 ? "Group" : "") + type;
  const Port result = site.add({name.c_str(), 1, std::move(attributes)}, {site.in(0), filter});
  if (site.is_all(2, 0)) return result;
  Shape channels(site.node.type.rank(), 1);
  channels[1] = site.node.type.shape[1];
  return site.pair("Add", result, site.reshape(site.in(2), channels));
}

Port pool(const Site& site, Port x, prim::Pool::Kind kind, const std::vector<Window>& windows) {
  std::vector<Attribute> attributes = attributes_of(windows);
  attributes.emplace_back("kernel", each(windows, &Window::size));
  attributes.emplace_back("rounding_type", "floor");
  if (kind != prim::Pool::Max) {
    attributes.emplace_back("exclude-pad", kind == prim::Pool::Mean ? "true" : "false");
    return site.add({"AvgPool", 1, std::move(attributes)}, {x});
  }
  attributes.emplace_back("index_element_type", DType::Int64);
  attributes.emplace_back("axis", "2");
  return site.add({"MaxPool", 8, std::move(attributes), {}, 2}, {x});
}

/// OpenVINO's ceil mode keeps other windows than PyTorch's, and counts other elements in them. So
/// the overhang becomes padding that does not count.
Port pool_as_pytorch(const prim::Pool& op, const Site& site, Port x) {
  if (!op.ceil) return pool(site, x, op.kind, op.windows);
  const bool counts_padding = op.kind == prim::Pool::PaddedMean;
  const Shape& from = site.operand(0).type.shape;
  const Shape& to = site.node.type.shape;
  std::vector<Window> windows = op.windows;
  Dims counted(from.size());
  for (size_t axis = 2; Window & window : windows) {
    const Size overhang = ((to[axis] - 1) * window.stride) + window.span() - window.pad_before -
                          from[axis] - window.pad_after;
    if (counts_padding) counted[axis] = std::exchange(window.pad_before, window.pad_after = 0);
    window.pad_after +=
        overhang.is_fixed() ? std::max<int64_t>(overhang.value(), 0) : window.stride - 1;
    window.pad_after = std::min(window.pad_after, window.span() - 1);
    ++axis;
  }
  if (std::ranges::max(counted) > 0) {
    const Port amounts = site.network.integers(counted);
    x = site.add({"Pad", 12, {{"pad_mode", "constant"}}},
                 {x, amounts, amounts, site.network.scalar(x.dtype, 0)});
  }
  x = pool(site, x, counts_padding ? prim::Pool::Mean : op.kind, windows);
  if (is_fixed({from.begin() + 2, from.end()})) return x;
  return site.add({"Slice", 8}, {x, site.network.integers(Dims(to.size(), 0)),
                                 site.sizes.vector(to), site.network.integers(Dims(to.size(), 1))});
}

}  // namespace

Port layers_of(const prim::Convolution& op, const Site& site) {
  return convolve(site, "Convolution", attributes_of(op.windows), op.groups);
}

Port layers_of(const prim::TransposedConvolution& op, const Site& site) {
  std::vector<Attribute> attributes = attributes_of(op.windows);
  attributes.emplace_back("output_padding", each(op.windows, [](const Window& window) {
                            return std::max<int64_t>(-window.pad_after, 0);
                          }));
  return convolve(site, "ConvolutionBackpropData", std::move(attributes), op.groups);
}

/// OpenVINO's maxima pass over NaN, and start from the lowest finite number. A second pool finds
/// where that shows, except between the layers of a network, which it would slow down.
Port layers_of(const prim::Pool& op, const Site& site) {
  const Port x = site.in(0);
  const Port pooled = pool_as_pytorch(op, site, x);
  if (op.kind != prim::Pool::Max || site.follows_layer()) return pooled;
  const auto number = [&](double value) { return site.network.scalar(x.dtype, value); };
  const auto equals = [&](Port a, double b) {
    return site.pair("Equal", a, number(b), DType::Bool);
  };
  const Port ranks = site.select(site.is_nan(x), number(2),
                                 site.select(equals(x, -kInfinity), number(0), number(1)));
  const Port highest = pool_as_pytorch(op, site, ranks);
  return site.select(equals(highest, 2), number(NAN),
                     site.select(equals(highest, 0), number(-kInfinity), pooled));
}

Port layers_of(const Resize& op, const Site& site) {
  const Port sizes = site.sizes.vector(op.sizes);
  if (op.kind == Resize::Area) return site.add({"AdaptiveAvgPool", 8}, {site.in(0), sizes});
  const bool is_nearest = op.kind < Resize::Linear;
  const char* mode = is_nearest ? "nearest" : (op.kind == Resize::Linear ? "linear_onnx" : "cubic");
  // At a whole ratio, both kinds of nearest repeat each pixel.
  const char* coordinates =
      is_nearest ? "asymmetric" : (op.align_corners ? "align_corners" : "half_pixel");
  const Dims none(site.node.type.rank());
  Dims axes = identity_order(site.node.type.rank());
  axes.erase(axes.begin(), axes.begin() + 2);
  return site.add({"Interpolate",
                   11,
                   {{"mode", mode},
                    {"shape_calculation_mode", "sizes"},
                    {"coordinate_transformation_mode", coordinates},
                    {"nearest_mode", "floor"},
                    {"antialias", "false"},
                    {"pads_begin", none},
                    {"pads_end", none},
                    {"cube_coeff", kCubic}}},
                  {site.in(0), sizes, site.network.integers(axes)});
}

}  // namespace taper::openvino
