#include "engines/cpu/steps/quantized_panels.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "engines/cpu/kernels/dynamic_int8.h"
#include "graph/evaluate.h"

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
  uint8_t offset = 0;  ///< 0 or 128. It is added to weights of 8 bits.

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

uint32_t word_of(const int8_t* integers, int64_t bits, uint8_t offset) {
  std::array<uint32_t, 2> halves;
  std::memcpy(halves.data(), integers, sizeof(uint32_t));
  if (bits == 8) return halves[0] ^ (offset * 0x01010101U);
  std::memcpy(&halves[1], integers + sizeof(uint32_t), sizeof(uint32_t));
  return ((halves[0] & 0x0F0F0F0F) | ((halves[1] & 0x0F0F0F0F) << 4)) ^ 0x88888888;
}

/// Writes one lane of a panel that is `width` lanes wide.
void pack_column(const WeightFormat& format, const WeightRows& rows, int64_t channel, int64_t lane,
                 int64_t width, std::byte* panel) {
  const auto put = [&](auto value) {
    std::memcpy(panel + (lane * sizeof(value)), &value, sizeof(value));
    panel += width * sizeof(value);
  };
  const auto* integers = WeightRows::row<int8_t>(rows.integers, channel);
  const auto* scales = WeightRows::row<float>(rows.scales, channel);
  // The format may cut the weight's own groups into shorter ones.
  const int64_t groups_per_scale = format.groups / rows.scales.shape()[1];
  const int64_t step = format.values_per_word();
  if (format.has_column_scales) put(scales[0]);
  for (int64_t group = 0; group < format.groups; ++group) {
    const float scale = scales[group / groups_per_scale];
    if (format.scale_bytes == 2) put(static_cast<uint16_t>(std::bit_cast<uint32_t>(scale) >> 16));
    if (format.scale_bytes == 4) put(scale);
    if (rows.zero_points) put(WeightRows::row<float>(*rows.zero_points, channel)[group]);
    for (int64_t k = 0; k < format.group_size; k += step, integers += step)
      put(word_of(integers, format.bits, rows.offset));
  }
}

/// A weight has several groups or several taps, and never both.
void sum_taps(const WeightFormat& format, const WeightRows& rows, int64_t channel, float* sums,
              int64_t stride) {
  const int64_t length = format.group_size / rows.taps;
  const auto* integers = WeightRows::row<int8_t>(rows.integers, channel);
  for (int64_t tap = 0; tap < rows.taps; ++tap) {
    double total = 0;
    for (int64_t group = 0; group < format.groups; ++group, integers += length) {
      total += std::accumulate(integers, integers + length, 0) *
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

/// Views of an `Unpack`, with the fields from -8 to 7 in place of their levels.
Tensor evaluate_fields(const Graph& graph, NodeId id) {
  Node node = graph[id];
  const auto* op = node.op.as<prim::Unpack>();
  const Tensor operand = op != nullptr ? evaluate_constant(graph, node.operands[0])
                                       : evaluate_fields(graph, node.operands[0]);
  if (op != nullptr) node.op = prim::Unpack{op->bits, op->high_first};
  return evaluate(node, {&operand, 1});
}

/// The largest sum of squares in a half of any group. 4-bit fields are not read.
int64_t largest_energy(const WeightFormat& format, const Tensor& integers) {
  const int64_t size = format.group_size;
  if (format.bits == 4) {
    const int64_t level = prim::Unpack{4, false, format.is_uneven}.level(-8);
    return level * level * size / 2;
  }
  int32_t energy = 1;
  const auto* group = static_cast<const int8_t*>(integers.data());
  for (const int8_t* const end = group + integers.element_count(); group < end; group += size) {
    int32_t low = 0;
    int32_t high = 0;
    for (int64_t k = 0; k < size; k += 4) {
      low += (group[k] * group[k]) + (group[k + 1] * group[k + 1]);
      high += (group[k + 2] * group[k + 2]) + (group[k + 3] * group[k + 3]);
    }
    energy = std::max({energy, low, high});
  }
  return energy;
}

/// The largest norm of an input's half for which sums with these weights stay within int16.
float input_limit_for(const WeightFormat& format, const Tensor& integers) {
  // Rounding moves each input by up to a half.
  const float room = 0.51F * std::sqrt(static_cast<float>(format.group_size) / 2);
  const float norm = std::sqrt(static_cast<float>(largest_energy(format, integers)));
  return std::min((INT16_MAX / norm) - room, kLargestInputNorm);
}

/// The length of the groups, of at most `longest`, into which each tap's channels are cut.
int64_t dynamic_group_size(const QuantizedWeight& weight, int64_t channels, int64_t longest) {
  return weight.groups() > 1
             ? std::gcd(weight.group_size(), longest)
             : round_up(ceil_div(channels, ceil_div(channels, longest)), kDynamicGroupStep);
}

/// For float activations that are rounded on the fly, if the program allows that and it is quicker.
std::optional<PackedMatrices> pack_dynamic(Planner& planner, const QuantizedWeight& weight,
                                           const WeightOrder& order, int64_t rows) {
  // With fewer, rounding and scaling cost more than the products save.
  constexpr int64_t kShortestGroup = 24;
  // A filter whose doubled groups would leave its inputs a lower limit gets the plain ones.
  constexpr float kLeastDoubledLimit = 68;
  const Machine& machine = planner.machine();
  const bool is_halved = machine.int8_sums == Int8Sums::InInt16;
  const int64_t longest = is_halved ? kInt16SumGroup : kLongestDynamicGroup;
  const Layout shape = order.arrange(Layout::contiguous(planner.shape(weight.id())));
  const int64_t channels = shape.shape.end()[-2];
  if (machine.int8_sums == Int8Sums::None || !planner.allows_fp16() || !weight.is_symmetric() ||
      order.k_order != KOrder::TapsThenChannels ||
      dynamic_group_size(weight, channels, longest) < kShortestGroup)
    return std::nullopt;

  const auto pack = [&] {
    WeightRows source{{}, weight.scales(), {}, weight.k_size() / channels, kDynamicWeightOffset};
    WeightFormat format{};
    format.is_uneven = weight.has_uneven_nibbles();
    format.bits = format.is_uneven || weight.fits_in_nibbles() ? 4 : 8;
    format.has_column_scales = weight.groups() == 1 && format.bits == 8;
    if (!format.has_column_scales) format.scale_bytes = fits_in_bfloat16(source.scales) ? 2 : 4;
    const Tensor stored =
        format.is_uneven
            ? evaluate_fields(planner.graph(), planner.graph()[weight.id()].operands[0])
            : weight.integers();
    const auto cut_into = [&](int64_t most) {
      format.group_size = dynamic_group_size(weight, channels, most);
      format.groups = source.taps * ceil_div(channels, format.group_size);
      source.integers =
          padded_rows(stored, order.arrange(Layout::of(stored)), order.batch_axes(shape.rank()),
                      format.k_size() / source.taps, format.k_size());
      format.input_limit = is_halved ? input_limit_for(format, source.integers) : INT8_MAX;
    };
    if (is_halved && order.groups > 0) cut_into(2 * longest);
    if (format.input_limit < kLeastDoubledLimit) cut_into(longest);
    return pack_rows(planner, format, source,
                     Panels(weight.k_size(), shape.shape.back(), machine.simd), false);
  };
  const QuantizedPanels& packed =
      planner.packed(weight.id(), {"dynamic panels", {order.groups}}, pack);
  WeightFormat format = packed.format;
  format.input_parts = static_cast<uint8_t>(planner.activation_bits() / 8);
  return PackedMatrices{
      Panels(format.groups * input_words_of_group(format), shape.shape.back(), machine.simd),
      {packed.data},
      &dynamic_int8_kernel(format, rows),
      format};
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
                                 const WeightOrder& order, bool is_int8, int64_t gemm_rows) {
  if (const auto dynamic = is_int8 ? std::nullopt : pack_dynamic(planner, weight, order, gemm_rows))
    return {*dynamic, nullptr};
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
  const bool is_gemv = order.groups == 0 && gemm_rows <= kMaxGemvRows;
  const Microkernel& of_floats = is_gemv ? kWeightOnlyGemvKernel : kWeightOnlyKernel;
  return {{panels, {packed.data}, is_int8 ? &kInt8Kernel : &of_floats, packed.format},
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
