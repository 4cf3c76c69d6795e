#include "engines/cpu/steps/quantized_panels.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "engines/cpu/kernels/dynamic_int8.h"
#include "engines/cpu/kernels/elements.h"
#include "engines/cpu/kernels/int16.h"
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
  /// If `integers` are still the bytes of this.
  std::optional<prim::Unpack> nibbles = {};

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

/// The same from eight nibbles as an `Unpack` reads them.
uint32_t word_of_nibbles(const int8_t* bytes, bool high_first) {
  uint32_t word;
  std::memcpy(&word, bytes, sizeof(word));
  const auto swap_bits = [&](uint32_t mask, int distance) {
    const uint32_t different = (word ^ (word >> distance)) & mask;
    word ^= different ^ (different << distance);
  };
  if (high_first) swap_bits(0x0F0F0F0F, 4);
  swap_bits(0x0000FF00, 8);
  swap_bits(0x00F000F0, 4);
  return word;
}

/// The rows' words, which lie back to back.
void make_words(const WeightFormat& format, const WeightRows& rows, Interval channels,
                std::span<uint32_t> words) {
  const auto* from = WeightRows::row<int8_t>(rows.integers, channels.begin);
  const auto fill = [&](size_t step, const auto& word_at) {
    for (size_t k = 0; k < words.size(); ++k) words[k] = word_at(from + (k * step));
  };
  if (const std::optional<prim::Unpack> op = rows.nibbles)
    return fill(4, [&](const int8_t* at) { return word_of_nibbles(at, op->high_first); });
  if (format.bits == 4) return fill(8, [](const int8_t* at) { return word_of(at, 4, 0); });
  fill(4, [offset = rows.offset](const int8_t* at) { return word_of(at, 8, offset); });
}

/// Writes a panel that is `width` lanes wide. `scratch` has room for twice its words.
void pack_panel(const WeightFormat& format, const WeightRows& rows, Interval channels,
                int64_t width, uint32_t* scratch, std::byte* panel) {
  const int64_t row_words = format.k_size() / format.values_per_word();
  const std::span words(scratch, row_words * width);
  make_words(format, rows, channels, words.first(row_words * channels.size()));
  std::ranges::fill(words.subspan(row_words * channels.size()), 0);
  auto* transposed = reinterpret_cast<float*>(words.data() + words.size());
  transpose_floats(transposed, width, reinterpret_cast<const float*>(words.data()), row_words,
                   row_words, width);

  const auto put_row = [&](const Tensor& floats, int64_t group, const auto& convert) {
    const float* from = WeightRows::row<float>(floats, channels.begin) + group;
    const int64_t stride = floats.shape()[1];
    for (int64_t lane = 0; lane < channels.size(); ++lane) {
      const auto value = convert(from[lane * stride]);
      std::memcpy(panel + (lane * sizeof(value)), &value, sizeof(value));
    }
    panel += width * sizeof(convert(0.0F));
  };
  const auto as_float = [](float x) { return x; };
  const auto as_bfloat16 = [](float x) -> uint16_t { return std::bit_cast<uint32_t>(x) >> 16; };
  // The format may cut the weight's own groups into shorter ones.
  const int64_t groups_per_scale = format.groups / rows.scales.shape()[1];
  const int64_t group_words = row_words / format.groups * width;
  if (format.has_column_scales) put_row(rows.scales, 0, as_float);
  for (int64_t group = 0; group < format.groups; ++group, transposed += group_words) {
    if (format.scale_bytes == 2) put_row(rows.scales, group / groups_per_scale, as_bfloat16);
    if (format.scale_bytes == 4) put_row(rows.scales, group / groups_per_scale, as_float);
    if (rows.zero_points) put_row(*rows.zero_points, group, as_float);
    std::memcpy(panel, transposed, group_words * sizeof(float));
    panel += group_words * sizeof(float);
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
  std::byte* data = planner.allocate_weights(matrices * padded * format.bytes());
  auto* sums = reinterpret_cast<float*>(
      planner.allocate_weights(with_sums ? matrices * rows.taps * padded * 4 : 0));
  const int64_t words = 2 * format.k_size() / format.values_per_word() * panels.width(0);
  std::vector<uint32_t> scratch(planner.pool().size() * words);
  const auto pack_some = [&](Interval range, int thread) {
    for (int64_t k = range.begin; k < range.end; ++k) {
      const int64_t matrix = k / panels.count();
      const int64_t first = matrix * columns;
      const Interval own = panels.columns(k % panels.count());
      pack_panel(format, rows, {first + own.begin, first + own.end},
                 panels.width(k % panels.count()), &scratch[thread * words],
                 data + (((matrix * padded) + own.begin) * format.bytes()));
      for (int64_t column = own.begin; with_sums && column < own.end; ++column)
        sum_taps(format, rows, first + column, sums + (matrix * rows.taps * padded) + column,
                 padded);
    }
  };
  Frame{{}, planner.pool()}.for_each_range(matrices * panels.count(),
                                           panels.floats() / panels.count(), pack_some);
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

/// The largest sum of squares in a half of any of these groups.
int32_t largest_energy(std::span<const int8_t> integers, int64_t group_size) {
  int32_t energy = 1;
  for (const int8_t* group = integers.data(); group < std::to_address(integers.end());
       group += group_size) {
    int32_t low = 0;
    int32_t high = 0;
    for (int64_t k = 0; k < group_size; k += 4) {
      low += (group[k] * group[k]) + (group[k + 1] * group[k + 1]);
      high += (group[k + 2] * group[k + 2]) + (group[k + 3] * group[k + 3]);
    }
    energy = std::max({energy, low, high});
  }
  return energy;
}

int32_t largest_energy(ThreadPool& pool, const Tensor& integers, int64_t group_size) {
  const std::span all(static_cast<const int8_t*>(integers.data()), integers.element_count());
  std::vector<int32_t> energies(pool.size(), 1);
  Frame{{}, pool}.for_each_range(
      std::ssize(all) / group_size, group_size, [&](Interval groups, int thread) {
        const auto own = all.subspan(groups.begin * group_size, groups.size() * group_size);
        energies[thread] = std::max(energies[thread], largest_energy(own, group_size));
      });
  return std::ranges::max(energies);
}

/// The largest norm of an input's half for which its sums stay within int16, if no half of the
/// weights has more than this energy.
float input_limit_for(int64_t group_size, int64_t energy) {
  // Rounding moves each input by up to a half.
  const float room = 0.51F * std::sqrt(static_cast<float>(group_size) / 2);
  return std::min((INT16_MAX / std::sqrt(static_cast<float>(energy))) - room, kLargestInputNorm);
}

/// The `Unpack` of a matmul's weight, if that has a row of nibbles for each channel.
std::optional<NodeId> nibble_rows(const Graph& graph, const QuantizedWeight& weight) {
  const Node& integers = graph[graph[weight.id()].operands[0]];
  if (integers.op != prim::Permute{{1, 0}}) return std::nullopt;
  const auto* op = graph[integers.operands[0]].op.as<prim::Unpack>();
  return op != nullptr && op->bits == 4 ? std::optional(integers.operands[0]) : std::nullopt;
}

/// The length of the groups, of at most `longest`, into which each tap's channels are cut.
int64_t dynamic_group_size(const QuantizedWeight& weight, int64_t channels, int64_t longest) {
  return weight.groups() > 1
             ? std::gcd(weight.group_size(), longest)
             : round_up(ceil_div(channels, ceil_div(channels, longest)), kDynamicGroupStep);
}

/// For `kWidenedInt8Kernel`. The panels have no headers between their groups, so they serve for
/// longer groups as they are.
PackedMatrices widened(const Planner& planner, const QuantizedWeight& weight,
                       const QuantizedPanels& packed) {
  WeightFormat format = packed.format;
  int64_t joined = kLongestInt16Group / format.group_size;
  while (format.groups % joined != 0) --joined;
  format.groups /= joined;
  format.group_size *= joined;
  return {Panels(kWidenedInt8Kernel.prepared_length(format, format.k_size()), weight.channels(),
                 planner.machine().simd),
          {packed.data},
          &kWidenedInt8Kernel,
          format};
}

/// For float activations that are rounded on the fly, if the program allows that and it is quicker.
std::optional<PackedMatrices> pack_dynamic(Planner& planner, const QuantizedWeight& weight,
                                           const WeightOrder& order, int64_t rows) {
  // With fewer, rounding and scaling cost more than the products save.
  constexpr int64_t kShortestGroup = 24;
  // Without VNNI, two parts of 8 bits cost more than one of 16, once so many rows share the
  // widening of the weights.
  constexpr int64_t kFewestWidenedRows = 8;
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

  const int64_t parts = planner.activation_bits() / 8;
  const auto pack = [&] {
    WeightRows source{{}, weight.scales(), {}, weight.k_size() / channels, kDynamicWeightOffset};
    WeightFormat format{};
    format.is_uneven = weight.has_uneven_nibbles();
    format.bits = format.is_uneven || weight.fits_in_nibbles() ? 4 : 8;
    format.has_column_scales = weight.groups() == 1 && format.bits == 8;
    if (!format.has_column_scales) format.scale_bytes = fits_in_bfloat16(source.scales) ? 2 : 4;
    const auto cut_into = [&](int64_t most) {
      format.group_size = dynamic_group_size(weight, channels, most);
      format.groups = source.taps * ceil_div(channels, format.group_size);
      const Graph& graph = planner.graph();
      if (const auto id = nibble_rows(graph, weight); id && format.k_size() == channels) {
        source.integers = contiguous(evaluate_constant(graph, graph[*id].operands[0]));
        source.nibbles = *graph[*id].op.as<prim::Unpack>();
      } else {
        const Tensor stored = format.is_uneven
                                  ? evaluate_fields(graph, graph[weight.id()].operands[0])
                                  : weight.integers();
        source.integers =
            padded_rows(stored, order.arrange(Layout::of(stored)), order.batch_axes(shape.rank()),
                        format.k_size() / source.taps, format.k_size());
      }
      format.input_limit = INT8_MAX;
      if (!is_halved) return;
      // A matmul's inputs in two parts have bits to spare, so its weights need not be measured.
      const bool measures = format.bits == 8 && (parts == 1 || order.groups > 0);
      const int64_t level =
          format.bits == 8 ? INT8_MIN : prim::Unpack{4, false, format.is_uneven}.level(-8);
      format.input_limit = input_limit_for(
          format.group_size,
          measures ? largest_energy(planner.pool(), source.integers, format.group_size)
                   : level * level * format.group_size / 2);
    };
    if (is_halved && order.groups > 0) cut_into(2 * longest);
    if (format.input_limit < kLeastDoubledLimit) cut_into(longest);
    return pack_rows(planner, format, source,
                     Panels(weight.k_size(), shape.shape.back(), machine.simd), false);
  };
  const QuantizedPanels& packed =
      planner.packed(weight.id(), {"dynamic panels", {order.groups, parts}}, pack);
  WeightFormat format = packed.format;
  if (is_halved && parts == 2 && format.has_column_scales && order.groups == 0 &&
      rows >= kFewestWidenedRows)
    return widened(planner, weight, packed);
  format.input_parts = static_cast<uint8_t>(parts);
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
    auto* data = reinterpret_cast<int8_t*>(planner.allocate_weights(blocks.slots * blocks.taps));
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
