// Sampling grids, and the convolution whose taps move.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/images.h"
#include "aten/rules/layer/interpolation.h"
#include "base/check.h"
#include "graph/composite.h"

namespace taper::aten::layer {
namespace {

using prim::GridSample;

/// One spatial axis of the image that a grid samples.
struct GridAxis {
  Value size;
  int64_t padding;
  bool align_corners;

  /// -1 and 1 are the centers of the outer pixels if the corners align, and else their edges.
  Value extent() const { return align_corners ? size - 1 : size; }
  double margin() const { return align_corners ? 0 : 0.5; }

  Value padded(Value position) const {
    if (padding == GridSample::Zeros) return position;
    if (padding == GridSample::Reflection) {
      const Value period = clamp(extent() * 2, 1, kInfinity);
      const Value phase = abs(position + margin()) % period;
      position = minimum(phase, period - phase) - margin();
    }
    return only_where(position > 0, minimum(position, size - 1));
  }

  Neighbors neighbors(Value coordinate, int64_t interpolation) const {
    const Value position = ((coordinate + 1) * (extent() / 2)) - margin();
    if (interpolation == GridSample::Linear) return linear_neighbors(padded(position));
    if (interpolation == GridSample::Nearest) return nearest_neighbor(padded(position));
    Neighbors all = cubic_neighbors(position);
    for (Neighbor& neighbor : all) neighbor.position = padded(neighbor.position);
    return all;
  }
};

Value grid_sample(Value x, Value grid, int64_t interpolation, int64_t padding, bool align_corners) {
  require(interpolation >= GridSample::Linear && interpolation <= GridSample::Cubic &&
              padding >= GridSample::Zeros && padding <= GridSample::Reflection,
          "the interpolation or padding mode is unknown");
  require(grid.rank() == x.rank() && grid.size(-1) == x.rank() - 2,
          "the grid does not suit the image");
  std::vector<Neighbors> axes;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    // The grid lists the last axis first.
    const GridAxis own{size_like(grid, x.size(axis)), padding, align_corners};
    axes.push_back(own.neighbors(pick(grid, -1, x.rank() - 1 - axis), interpolation));
  }
  const Value image = along_axis(iota(x.builder(), x.size(0)), 0, x.rank() - 1);
  const Value samples = move_axis(Sampler(x).read(image, axes), -1, 1);
  if (x.rank() != 4 || x.dtype() != DType::Float32) return samples;
  const GridSample op{static_cast<GridSample::Interpolation>(interpolation),
                      static_cast<GridSample::Padding>(padding), align_corners};
  return composite(samples, op, {x, grid});
}

Value affine_grid(Value theta, const Shape& shape, bool align_corners) {
  require(shape.size() == 4 || shape.size() == 5, "it takes two or three spatial dimensions");
  const int64_t axes = std::ssize(shape) - 2;
  Values coordinates;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const Size& size = shape[axis + 2];
    const Value centered = (iota_like(theta, size) * 2) - size_like(theta, size - 1);
    const Value extent = size_like(theta, align_corners ? max(size - 1, 1) : size);
    coordinates.push_back(along_axis(centered / extent, axis, axes + 1));
  }
  coordinates.push_back(scalar(theta, 1));
  const Value points = flatten(concat(broadcast(coordinates), -1), 0, -2);
  return unflatten(matmul(points, transpose(theta, 1, 2)), 1, {shape.begin() + 2, shape.end()});
}

Value deformable_convolution(Value x, Value weight, Value offsets, Value mask, Value bias,
                             int64_t row_stride, int64_t column_stride, int64_t row_padding,
                             int64_t column_padding, int64_t row_dilation, int64_t column_dilation,
                             int64_t groups, int64_t offset_groups, bool use_mask) {
  require(weight.rank() == 4 && offsets.rank() == 4, "the weight and offsets must have rank 4");
  const Windows windows =
      make_windows(fixed_dims(sizes_from(weight, 2)), {row_stride, column_stride},
                   {row_padding, column_padding}, {row_dilation, column_dilation});
  // Each group of channels that moves together counts as an image of its own.
  const Size channels = floor_div(x.size(1), offset_groups);
  const Value images = flatten(unflatten(x, 1, {offset_groups, channels}), 0, 1);
  const Shape taps = {images.size(0), weight.size(2), weight.size(3), offsets.size(2),
                      offsets.size(3)};
  const Value shifts = reshape(offsets, {taps[0], taps[1], taps[2], 2, taps[3], taps[4]});

  std::vector<Neighbors> axes;
  for (const int axis : {0, 1}) {
    const prim::Window& window = windows[axis];
    const auto steps = [&](int64_t along, int64_t step) {
      return along_axis(iota_like(x, taps[along]) * size_like(x, step), along, 5);
    };
    const Value regular = steps(1 + axis, window.dilation) + steps(3 + axis, window.stride) -
                          size_like(x, window.pad_before);
    axes.push_back(linear_neighbors(regular + pick(shifts, 3, axis)));
  }
  Value samples = Sampler(images).read(along_axis(iota(x.builder(), taps[0]), 0, 5), axes);
  if (use_mask) samples = samples * unsqueeze(reshape(mask, taps), -1);

  // With each tap as a channel, a pointwise convolution remains.
  const Value columns = reshape(move_axis(samples, -1, 1),
                                {x.size(0), x.size(1) * taps[1] * taps[2], taps[3], taps[4]});
  const Value filter = unsqueeze(unsqueeze(flatten(weight, 1, 3), 2), 3);
  return on_images(prim::Convolution{Windows(2), groups}, 2, {columns, filter, bias});
}

}  // namespace

void add_sampling_rules(Rules& rules) {
  rules.add("grid_sampler grid_sampler_2d grid_sampler_3d _grid_sampler_2d_cpu_fallback",
            grid_sample);
  rules.add("affine_grid_generator", affine_grid);
  rules.add("torchvision::deform_conv2d", deformable_convolution);
}

}  // namespace taper::aten::layer
