#include "engines/cpu/steps/quantized_panels.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "base/elements.h"

namespace taper::cpu {
namespace {

struct QuantizedPanels {
  WeightFormat format;
  const std::byte* data;
  const float* tap_sums;
};

/// A weight's integers as [channel, term], padded with zeros as a format needs.
struct WeightRows {
  Tensor integers;
  Tensor scales;
  std::optional<Tensor> zero_points;
  int64_t taps;

  template <typename T>
  static const T* row(const Tensor& tensor, int64_t channel) {
    return static_cast<const T*>(tensor.data()) + (channel * tensor.shape()[1]);
  }
};

/// `arranged` is [matrices..., K..., columns] of `stored`.
Tensor padded_rows(const Tensor& stored, const Layout& arranged, int64_t batch_axes,
                   int64_t tap_terms, int64_t row_terms) {
  SmallDims order = row_major_order(arranged.rank());
  std::rotate(order.begin() + batch_axes, order.end() - 1, order.end());
  const Layout from = arranged.permute(order);
  const int64_t channels = product(std::span(from.shape).first(batch_axes + 1));
  if (channels * row_terms == from.element_count())
    return view_of(contiguous(view_of(stored, from)), Layout::contiguous({channels, row_terms}));

  Layout to = from;
  to.offset = 0;
  for (int64_t axis = to.rank() - 1, stride = 1; axis >= 0; --axis) {
    if (axis == batch_axes) stride = row_terms;
    to.strides[axis] = stride;
    stride *= axis == to.rank() - 1 ? tap_terms : to.shape[axis];
  }
  Tensor rows(DType::Int8, {channels, row_terms});
  std::memset(rows.mutable_data(), 0, rows.byte_count());
  StridedCopy(to, from, 1).run(rows.mutable_data(), stored.data());
  return rows;
}

uint32_t word_of(const int8_t* k_size, int64_t bits) {
  std::array<uint32_t, 2> halves;
  std::memcpy(halves.data(), k_size, 32 / bits);
  if (bits == 8) return halves[0];
  return ((halves[0] & 0x0F0F0F0F) | ((halves[1] & 0x0F0F0F0F) << 4)) ^ 0x88888888;
}

/// Writes one lane of a panel that is `width` lanes wide.
void pack_column(const WeightFormat& format, const WeightRows& rows, int64_t channel, int64_t lane,
                 int64_t width, std::byte* panel) {
  const auto put = [&](auto value) {
    std::memcpy(panel + (lane * sizeof(value)), &value, sizeof(value));
    panel += width * sizeof(value);
  };
  const auto* k_size = WeightRows::row<int8_t>(rows.integers, channel);
  for (int64_t group = 0; group < format.groups; ++group) {
    const float scale = WeightRows::row<float>(rows.scales, channel)[group];
    format.scale_bytes == 2 ? put(static_cast<uint16_t>(std::bit_cast<uint32_t>(scale) >> 16))
                            : put(scale);
    if (rows.zero_points) put(WeightRows::row<float>(*rows.zero_points, channel)[group]);
    for (int64_t k = 0; k < format.group_size; k += format.values_per_word())
      put(word_of(k_size + (group * format.group_size) + k, format.bits));
  }
}

/// A weight has several groups or several taps, and never both.
void sum_taps(const WeightFormat& format, const WeightRows& rows, int64_t channel, float* sums,
              int64_t stride) {
  const int64_t length = format.group_size / rows.taps;
  const auto* k_size = WeightRows::row<int8_t>(rows.integers, channel);
  for (int64_t tap = 0; tap < rows.taps; ++tap) {
    double total = 0;
    for (int64_t group = 0; group < format.groups; ++group, k_size += length) {
      total += std::accumulate(k_size, k_size + length, 0) *
               double{WeightRows::row<float>(rows.scales, channel)[group]};
    }
    sums[tap * stride] = static_cast<float>(total);
  }
}

QuantizedPanels pack_rows(Planner& planner, const WeightFormat& format, const WeightRows& rows,
                          const Panels& panels, bool with_sums) {
  const int64_t columns = panels.columns(panels.count() - 1).end;
  const int64_t matrices = rows.integers.shape()[0] / columns;
  const int64_t padded = panels.padded_columns();
  std::byte* data = planner.weights().allocate(matrices * padded * format.bytes());
  auto* sums = reinterpret_cast<float*>(
      planner.weights().allocate(with_sums ? matrices * rows.taps * padded * 4 : 0));
  const Frame frame{{}, planner.pool()};
  frame.for_each_range(matrices * panels.count(), panels.floats() / panels.count(),
                       [&](Interval range, int /*thread*/) {
                         for (int64_t k = range.begin; k < range.end; ++k) {
                           const int64_t matrix = k / panels.count();
                           const Interval own = panels.columns(k % panels.count());
                           std::byte* panel =
                               data + (((matrix * padded) + own.begin) * format.bytes());
                           for (int64_t column = own.begin; column < own.end; ++column) {
                             const int64_t channel = (matrix * columns) + column;
                             pack_column(format, rows, channel, column - own.begin,
                                         panels.width(k % panels.count()), panel);
                             if (with_sums)
                               sum_taps(format, rows, channel,
                                        sums + (matrix * rows.taps * padded) + column, padded);
                           }
                         }
                       });
  return {format, data, sums};
}

/// A packed depthwise weight is [block, tap, channel]. `k` counts channels through all blocks.
struct DepthwiseBlocks {
  int64_t channels;
  int64_t taps;
  int64_t width;
  int64_t slots;

  DepthwiseBlocks(const Planner& planner, const QuantizedWeight& weight)
      : channels(weight.channels()),
        taps(weight.k_size()),
        width(4 * planner.machine().simd.lanes),
        slots(round_up(channels, width)) {}

  int64_t position(int64_t k, int64_t tap) const {
    return (((k / width * taps) + tap) * width) + (k % width);
  }
  /// Or -1 in the padding.
  int64_t channel_at(int64_t k) const {
    const int64_t channel = block_start(k / width, width, channels) + (k % width);
    return channel < channels ? channel : -1;
  }
};

}  // namespace

QuantizedMatrices pack_quantized(Planner& planner, const QuantizedWeight& weight,
                                 const WeightOrder& order, bool is_int8) {
  const Layout shape = order.arrange(Layout::contiguous(planner.shape(weight.id())));
  const int64_t batch_axes = order.batch_axes(shape.rank());
  const Panels panels(weight.k_size(), shape.shape.back(), planner.machine().simd);
  const auto pack = [&] {
    const bool is_matrix = shape.rank() == 2;
    const bool has_nibbles = is_matrix && (weight.groups() == 1 || weight.group_size() % 8 == 0) &&
                             weight.fits_in_nibbles();
    WeightRows rows{{}, weight.scales(), {}, weight.k_size() / shape.shape.end()[-2]};
    if (!weight.is_symmetric()) rows.zero_points = weight.zero_points();
    WeightFormat format{has_nibbles ? 4 : 8, weight.groups(), 0,
                        fits_in_bfloat16(rows.scales) ? 2 : 4, rows.zero_points.has_value()};
    const int64_t tap_terms =
        round_up(shape.shape.end()[-2], is_int8 ? format.values_per_word() : 1);
    format.group_size = round_up(rows.taps * tap_terms / format.groups, format.values_per_word());
    const Tensor stored = weight.integers();
    rows.integers = padded_rows(stored, order.arrange(Layout::of(stored)), batch_axes, tap_terms,
                                format.k_size());
    return pack_rows(planner, format, rows, panels, is_int8);
  };
  const Format format{"quantized panels",
                      {is_int8 ? 1 : 0, order.groups, static_cast<int64_t>(order.k_order)}};
  const QuantizedPanels& packed = planner.packed(weight.id(), format, pack);
  return {{panels, {packed.data}, is_int8 ? &kInt8Kernel : &kWeightOnlyKernel, packed.format},
          packed.tap_sums};
}

const int8_t* pack_depthwise(Planner& planner, const QuantizedWeight& weight) {
  return planner.packed(weight.id(), {"quantized depthwise"}, [&] {
    const DepthwiseBlocks blocks(planner, weight);
    const Tensor integers = contiguous(weight.integers());
    const auto* filters = static_cast<const int8_t*>(integers.data());
    auto* data = reinterpret_cast<int8_t*>(planner.weights().allocate(blocks.slots * blocks.taps));
    for (int64_t k = 0; k < blocks.slots && blocks.channel_at(k) >= 0; ++k) {
      for (int64_t tap = 0; tap < blocks.taps; ++tap)
        data[blocks.position(k, tap)] = filters[(blocks.channel_at(k) * blocks.taps) + tap];
    }
    return data;
  });
}

Requantizer depthwise_requantizer(Planner& planner, const QuantizedWeight& weight,
                                  const Group& group, const Tiling& tiling) {
  const DepthwiseBlocks blocks(planner, weight);
  const int8_t* weights = pack_depthwise(planner, weight);
  const std::vector<float> scales = widen<float>(weight.scales());
  Dims channels(blocks.slots, -1);
  std::vector<float> sums(tiling.regions.size() * blocks.slots);
  for (int64_t k = 0; k < blocks.slots && blocks.channel_at(k) >= 0; ++k) {
    const int64_t lane = k % blocks.width / 4;
    int64_t slot = (k / blocks.width * blocks.width) + (k % 4 * (blocks.width / 4)) + lane;
    channels[slot] = blocks.channel_at(k);
    for (const Tiling::Region& region : tiling.regions) {
      int32_t sum = 0;
      for (const Run& tap : tiling.runs_of(region)) sum += weights[blocks.position(k, tap.k)];
      sums[slot] = static_cast<float>(sum) * scales[blocks.channel_at(k)];
      slot += blocks.slots;
    }
  }
  return {planner.graph(), group, channels, std::move(sums)};
}

}  // namespace taper::cpu
