// The kernels that end in an epilogue: matmuls, convolutions and pools.
#include <fmt/format.h>

#include <utility>
#include "base/integers.h"
#include "engines/vulkan/steps/quantized_weights.h"
#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/steps/tiling.h"
#include "passes/convolutions.h"

namespace taper::vulkan {
namespace {

using prim::Window;

/// A kernel's result, and all that its epilogue reads, as [outer axes..., row, column].
/// An image has one outer axis, its groups. Its rows are its pixels, and its columns its channels.
class Epilogue {
 public:
  /// `groups` is 0 for a matmul.
  Epilogue(Planner& planner, const Group& group, int64_t groups)
      : planner_(planner),
        formula_(group.formula),
        head_(group.head()),
        shape_(planner.shape(head_)),
        groups_(groups) {
    const Place result = planner.allocate(DType::Float32, shape_, order_for(shape_));
    const Dims final_shape = planner.shape(group.result());
    planner.define(group.result(), result.with(Layout::dense(final_shape, order_for(final_shape))));
    output_ = result.with(*as_matrices(result.layout));
  }

  const Place& output() const { return output_; }
  int64_t outer_rank() const { return output_.layout.rank() - 2; }
  int64_t rows() const { return output_.shape().end()[-2]; }
  int64_t columns() const { return output_.shape().back(); }

  Launch launch(std::string name, Kernel kernel, std::vector<Place> inputs) const {
    Launch launch{std::move(name), std::move(kernel), outer_rank(), output_, std::move(inputs)};
    launch.parameters.rows = static_cast<int>(rows());
    launch.parameters.columns = static_cast<int>(columns());
    return launch;
  }

  void add_to(Launch& launch) const {
    launch.inputs.resize(kFactors, Place(launch.inputs[0]));
    for (const Formula::Leaf& leaf : formula_.leaves) launch.inputs.push_back(operand(leaf));
    formula_.apply_to(launch);
  }

 private:
  Dims order_for(const Dims& shape) const {
    return groups_ == 0 ? row_major_order(std::ssize(shape))
                        : channels_last_order(std::ssize(shape));
  }

  std::optional<Layout> as_matrices(const Layout& layout) const {
    if (groups_ == 0) return layout.reshape(shape_);
    const std::optional<Layout> pixels =
        layout.permute(order_for(shape_))
            .reshape({product(shape_) / shape_[1], groups_, shape_[1] / groups_});
    return pixels ? std::optional(pixels->permute({1, 0, 2})) : std::nullopt;
  }

  Place operand(const Formula::Leaf& leaf) const {
    Place place = planner_.place(leaf.id);
    const Dims shape = planner_.shape(leaf.user);
    if (leaf.user == head_)
      place.layout = with_unit_axes(with_unit_axes(place.layout, 0, 1), 2, std::ssize(shape) - 2);
    if (const std::optional<Layout> layout = as_matrices(place.layout.expand(shape)))
      return place.with(*layout);
    const Place whole = planner_.allocate(DType::Float32, shape, order_for(shape));
    planner_.copy(whole, place);
    return whole.with(*as_matrices(whole.layout));
  }

  Planner& planner_;
  const Formula& formula_;
  NodeId head_;
  Dims shape_;
  int64_t groups_;
  Place output_;
};

/// [image, channel, spatial...] as [image, z, y, x, channel].
Layout as_volume(const Layout& image) {
  return with_unit_axes(image.permute(channels_last_order(image.rank())), 1, 5 - image.rank());
}

/// [..., row, K] as the same, with each row an image of one pixel.
Layout as_pixels(const Layout& matrix) { return with_unit_axes(matrix, matrix.rank() - 1, 3); }

void describe_windows(const std::vector<Window>& windows, const Dims& image, const Dims& result,
                      Launch& launch) {
  Parameters& parameters = launch.parameters;
  parameters.image = {1, 1, 1, static_cast<int>(launch.inputs[0].shape().back())};
  launch.kernel.choices["kSpatialAxes"] = std::ssize(windows);
  for (int64_t k = 0; k < std::ssize(windows); ++k) {
    const Window& window = windows.end()[-1 - k];
    const std::string axis(1, "XYZ"[k]);
    launch.kernel.choices.insert({{"kSize" + axis, window.size},
                                  {"kStride" + axis, window.stride},
                                  {"kDilation" + axis, window.dilation}});
    parameters.image.at(k) = static_cast<int>(image.end()[-1 - k]);
    parameters.positions.at(k) = static_cast<int>(result.end()[-1 - k]);
    parameters.pad_before.at(k) = static_cast<int>(window.pad_before);
    parameters.pad_after.at(k) = static_cast<int>(window.pad_after);
  }
}

std::string window_name(std::string_view kind, const std::vector<Window>& windows,
                        const Dims& image, const Dims& result) {
  Dims sizes(windows.size());
  std::ranges::transform(windows, sizes.begin(), &Window::size);
  return fmt::format("{} {} {} to {}", kind, fmt::join(sizes, "x"), to_string(image),
                     to_string(result));
}

/// The right operand, dense in an order that ends in K.
Place load_weight(Planner& planner, NodeId id, const Dims& order, int64_t k_size, Launch& launch) {
  const bool is_half = planner.precision() == Precision::Float16 &&
                       planner.graph()[id].is_constant && k_size % 4 == 0;
  launch.kernel.choices["kRightIsHalf"] = is_half ? 1 : 0;
  return is_half ? planner.halved(id, order) : planner.dense(id, order);
}

/// Completes a launch that has both operands, and adds it.
void add_gemm(Planner& planner, const Epilogue& epilogue, int64_t k_size, Launch launch) {
  const GemmSize size{launch.count(), epilogue.rows(), epilogue.columns(), k_size,
                      launch.kernel.choices["kRightBits"]};
  Tiling tiling = choose_tiling(size, planner.traits(), planner.precision() == Precision::Float16);
  launch.name += fmt::format(" ({})", tiling.kernel.shader);
  launch.kernel.shader = tiling.kernel.shader;
  launch.kernel.choices.merge(tiling.kernel.choices);
  launch.parameters.groups = static_cast<int>(tiling.groups);
  launch.parameters.k_size = static_cast<int>(k_size);
  launch.parameters.chunk = static_cast<int>(tiling.chunk);
  launch.parameters.splits = static_cast<int>(tiling.splits);
  if (tiling.splits > 1) {
    Dims shape = launch.output.shape();
    shape.insert(shape.end() - 2, tiling.splits);
    launch.output = planner.allocate(DType::Float32, shape, identity_order(std::ssize(shape)));
    Formula::unchanged().apply_to(launch);
    Launch sum = epilogue.launch(fmt::format("sum {} splits of {}", tiling.splits, launch.name),
                                 {"sum_splits"}, {launch.output});
    sum.parameters.splits = launch.parameters.splits;
    sum.parameters.groups = static_cast<int>(
        ceil_div(sum.count() * epilogue.rows() * ceil_div(epilogue.columns(), 4), kThreads));
    planner.add(std::exchange(launch, std::move(sum)));
  }
  epilogue.add_to(launch);
  planner.add(std::move(launch));
}

/// Neighboring threads read neighboring channels. A copy into that order pays unless they are
/// few.
Place load_image(Planner& planner, NodeId id) {
  const Dims shape = planner.shape(id);
  const Place image = planner.place(id);
  return shape[1] < 4 || image.strides()[1] == 1
             ? image
             : planner.dense(id, channels_last_order(std::ssize(shape)));
}

void plan_channelwise(Planner& planner, const Group& group, std::string_view name, int64_t kind,
                      const std::vector<Window>& windows) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  const Place image = load_image(planner, operands[0]);
  const Dims result = planner.shape(group.head());
  const Epilogue epilogue(planner, group, 1);
  Launch launch = epilogue.launch(window_name(name, windows, image.shape(), result),
                                  {"channelwise", {{"kKind", kind}}},
                                  {image.with(with_unit_axes(as_volume(image.layout), 0, 1))});
  if (operands.size() > 1) {
    Dims order = identity_order(image.layout.rank());
    std::ranges::rotate(order, order.begin() + 1);
    const Place filter = planner.dense(operands[1], order);
    launch.inputs.push_back(filter.with(*filter.layout.permute(order).reshape(
        {1, filter.layout.element_count() / result[1], result[1]})));
  }
  describe_windows(windows, image.shape(), result, launch);
  launch.parameters.groups =
      static_cast<int>(ceil_div(epilogue.rows() * ceil_div(epilogue.columns(), 4), kThreads));
  epilogue.add_to(launch);
  planner.add(std::move(launch));
}

}  // namespace

void plan(Planner& planner, const prim::MatMul& /*op*/, const Group& group) {
  const std::vector<NodeId>& operands = planner.graph()[group.head()].operands;
  Place left = planner.place(operands[0]);
  const int64_t k_size = left.shape().back();
  if (left.strides().back() != 1 && k_size > 1) left = planner.contiguous(operands[0]);
  const Epilogue epilogue(planner, group, 0);
  Launch launch = epilogue.launch(
      fmt::format("matmul {} x {}", to_string(left.shape()), to_string(planner.shape(operands[1]))),
      {}, {left.with(as_pixels(left.layout))});

  if (const auto weight = QuantizedWeight::of_layer(planner.graph(), group.head())) {
    launch.inputs.push_back(load_quantized_weight(planner, *weight, launch));
    return add_gemm(planner, epilogue, k_size, std::move(launch));
  }

  Dims transposed = identity_order(left.layout.rank());
  std::swap(transposed.end()[-1], transposed.end()[-2]);
  const bool is_in_order = !planner.graph()[operands[1]].is_constant &&
                           planner.place(operands[1]).strides().end()[-2] == 1;
  const Place right = is_in_order ? planner.place(operands[1])
                                  : load_weight(planner, operands[1], transposed, k_size, launch);
  launch.inputs.push_back(right.with(right.layout.permute(transposed)));
  add_gemm(planner, epilogue, k_size, std::move(launch));
}

void plan(Planner& planner, const prim::Convolution& op, const Group& group) {
  const Node& node = planner.graph()[group.head()];

  if (is_depthwise(op, planner.graph()[node.operands[1]].type))
    return plan_channelwise(planner, group, "depthwise", kFilter, op.windows);

  const Place image = load_image(planner, node.operands[0]);
  const Dims result = planner.shape(group.head());
  const int64_t channels = image.shape()[1] / op.groups;
  Layout left = with_unit_axes(as_volume(image.layout), 0, 1).slice(5, 0, channels);
  left.shape[0] = op.groups;
  left.strides[0] = channels * image.strides()[1];

  const Epilogue epilogue(planner, group, op.groups);
  Launch launch = epilogue.launch(window_name("convolution", op.windows, image.shape(), result), {},
                                  {image.with(left)});
  const bool is_pointwise = std::ranges::count(op.windows, Window{}) == std::ssize(op.windows);
  if (const auto matrix =
          is_pointwise ? left.reshape({op.groups, epilogue.rows(), channels}) : std::nullopt) {
    launch.inputs[0].layout = as_pixels(*matrix);
  } else {
    describe_windows(op.windows, image.shape(), result, launch);
  }

  const Dims order = channels_last_order(node.type.rank());
  const int64_t k_size = product(planner.shape(node.operands[1])) / result[1];
  const Place filter = load_weight(planner, node.operands[1], order, k_size, launch);
  launch.inputs.push_back(
      filter.with(*filter.layout.permute(order).reshape({op.groups, epilogue.columns(), k_size})));
  add_gemm(planner, epilogue, k_size, std::move(launch));
}

void plan(Planner& planner, const prim::Pool& op, const Group& group) {
  plan_channelwise(planner, group, op.kind == prim::Pool::Max ? "max pool" : "mean pool", op.kind,
                   op.windows);
}

}  // namespace taper::vulkan
