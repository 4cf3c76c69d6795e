// R-FCN's pooling of regions, in which each bin reads its own group of channels.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/interpolation.h"
#include "aten/rules/layer/regions.h"
#include "base/check.h"

namespace taper::aten::layer {
namespace {

/// The samples of each bin along one axis.
struct BinSamples {
  Value count;
  /// The pixels of the sample with this number, which is below the count.
  std::function<Neighbors(Value)> neighbors;
};

/// The sum of each bin's samples, as [K, rows, columns, channels].
Value sum_own_channels(Value x, Value regions, const Size& rows, const Size& columns,
                       const std::array<BinSamples, 2>& axes) {
  const Size bins = rows * columns;
  require(x.rank() == 4 && bins.bounds().min > 0,
          "it takes a batch of images and at least one bin");
  const Size channels = floor_div(x.size(1), bins);
  require(!never_equal(channels * bins, x.size(1)), "{} channels do not divide among {} bins",
          to_string(x.size(1)), to_string(bins));
  // Each bin's channels become an image of their own.
  const Sampler sampler(flatten(transpose(unflatten(x, 1, {channels, bins}), 1, 2), 0, 1));
  const Value first = cast(region_column(regions, 0), DType::Int64) * integer(x.builder(), bins);
  const Value image = first + reshape(iota(x.builder(), bins), {rows, columns});

  const auto add_samples = [&](const Place& at, const Values& so_far) {
    const Value counts = (at[0] < axes[0].count) & (at[1] < axes[1].count);
    const Value read = sampler.read(image, {axes[0].neighbors(at[0]), axes[1].neighbors(at[1])});
    return Values{so_far[0] + only_where(unsqueeze(counts, -1), read)};
  };
  const Value zeros = full(x, {regions.size(0), rows, columns, channels}, 0);
  return for_each_place({axes[0].count, axes[1].count}, {zeros}, add_samples)[0];
}

/// The means with their channels second, and the channel of the input that each comes from.
Values with_source_channels(Value means) {
  const Value result = move_axis(means, -1, 1);
  const Shape region = sizes_from(result, 1);
  const Value sources = cast(iota(result.builder(), element_count(region)), DType::Int32);
  return {result, expand(reshape(sources, region), result.shape())};
}

Values ps_roi_align(Value x, Value regions, double scale, const Size& rows, const Size& columns,
                    int64_t sampling_ratio) {
  const auto make_axis = [&](int axis, const Size& bins) {
    const Value start = (region_column(regions, 2 - axis) * scale) - 0.5;
    const Value end = (region_column(regions, 4 - axis) * scale) - 0.5;
    const Value width = (end - start) / size_like(x, bins);
    const Value starts = (along_axis(iota_like(x, bins), axis + 1, 3) * width) + start;
    const Value count = sampling_ratio > 0 ? size_like(x, sampling_ratio) : ceil(width);
    const Value size = size_like(x, x.size(axis + 2));
    const auto neighbors = [=](Value sample) {
      const Value position = starts + ((sample + 0.5) * width / count);
      // Up to a pixel outside, the edge repeats. Position -2 has only zeros for neighbors.
      const Value is_near = (scalar(size, -1) <= position) & (position <= size);
      return linear_neighbors(select(is_near, minimum(relu(position), size - 1), scalar(size, -2)));
    };
    return BinSamples{.count = count, .neighbors = neighbors};
  };
  const std::array axes = {make_axis(0, rows), make_axis(1, columns)};
  // As in torchvision, a bin without samples is NaN.
  return with_source_channels(sum_own_channels(x, regions, rows, columns, axes) /
                              unsqueeze(axes[0].count * axes[1].count, -1));
}

Values ps_roi_pool(Value x, Value regions, double scale, const Size& rows, const Size& columns) {
  const auto make_axis = [&](int axis, const Size& bins) {
    const Value start = rounded_edge(regions, 2 - axis, scale);
    const Value length = clamp(rounded_edge(regions, 4 - axis, scale) - start, 1, kInfinity);
    const Value width = length / size_like(x, bins);
    const Value bin = along_axis(iota_like(x, bins), axis + 1, 3);
    // torchvision never reads the last row or column.
    const auto inside = [&](Value offset) {
      return minimum(relu(start + offset), size_like(x, x.size(axis + 2) - 1));
    };
    const Value first = inside(floor(bin * width));
    return BinSamples{.count = inside(ceil((bin + 1) * width)) - first,
                      .neighbors = [=](Value sample) { return nearest_neighbor(first + sample); }};
  };
  const std::array axes = {make_axis(0, rows), make_axis(1, columns)};
  const Value area = clamp(axes[0].count * axes[1].count, 1, kInfinity);
  return with_source_channels(sum_own_channels(x, regions, rows, columns, axes) /
                              unsqueeze(area, -1));
}

}  // namespace

void add_position_sensitive_rules(Rules& rules) {
  rules.add("torchvision::ps_roi_align", ps_roi_align);
  rules.add("torchvision::ps_roi_pool", ps_roi_pool);
}

}  // namespace taper::aten::layer
