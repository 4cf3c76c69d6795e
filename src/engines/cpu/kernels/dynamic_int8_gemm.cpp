// The GEMM microkernel for quantized weights and inputs that are rounded on the fly.
#include "engines/cpu/kernels/dynamic_int8.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/dynamic_int8_gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/byte_sums-inl.h"
#include "engines/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

static_assert(kDynamicGroupStep == int64_t{4} * kUnroll && kDynamicHeaderWords == kUnroll);

/// For even and uneven levels, the byte that each stored nibble stands for.
alignas(16) constexpr auto kLevels = [] {
  std::array<std::array<uint8_t, 16>, 2> tables{};
  for (int k = 0; k < 32; ++k) {
    const prim::Unpack op{4, false, k >= 16};
    tables[k / 16][k % 16] = static_cast<uint8_t>(op.level((k % 16) - 8) + kDynamicWeightOffset);
  }
  return tables;
}();

/// A tile's sums as floats. The registers are taken by the integers.
struct alignas(64) Totals {
  float rows[kTileRows][kPanelWidth];
  float scales[kPanelWidth];  ///< Of the current group of weights.
};

/// The weights for word `word` of two, from rows of `kVectors` vectors.
template <int kBits, int kVectors>
HWY_INLINE Words weights_at(const std::byte* rows, int word, int vector, const uint8_t* levels) {
  if constexpr (kBits == 8) {
    return load_words(rows + (((word * kVectors) + vector) * kVectorBytes));
  } else {
    const Words packed = load_words(rows + (vector * kVectorBytes));
    return hn::TableLookupBytes(
        hn::LoadDup128(kWords, reinterpret_cast<const int32_t*>(levels)),
        (word == 0 ? packed : hn::ShiftRight<4>(packed)) & hn::Set(kWords, 0x0F0F0F0F));
  }
}

/// Adds to the totals the groups of one run, whose inputs are the words `range` of each row.
template <typename Sums, int kBits, bool kHasScales, int kRows, int kVectors>
HWY_NOINLINE void add_groups(const WeightFormat& format, const float* const* all_rows,
                             Interval range, const std::byte* group, Prefetcher& shared,
                             Totals& totals) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int kSteps = kBits == 8 && kRows > 3 ? kStepsAtOnce : kUnroll;
  const int64_t words = format.group_size / 4;
  const int64_t scale_bytes = kHasScales ? format.scale_bytes : 0;
  const int64_t parts = format.input_parts;
  const uint8_t* const levels = kLevels[format.is_uneven ? 1 : 0].data();
  Prefetcher prefetcher = shared;
  const float* rows[kRows];
  std::copy_n(all_rows, kRows, rows);
  const auto word_of = [&](int r, int64_t at) HWY_ATTR TAPER_INLINE {
    return hn::BitCast(kWords, splat(rows[r][at]));
  };

  for (int64_t at = range.begin, part = 1; at < range.end; ++part) {
    // A branch after the sums would make GCC spill them.
    if constexpr (kHasScales) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v)
        store(load_scales(group, scale_bytes, v), &totals.scales[v * kLanes]);
      asm("" : "+m"(totals.scales));
    }
    Words sums[kRows][kVectors];
    TAPER_UNROLL
    for (int k = 0; k < kRows * kVectors; ++k)
      sums[k / kVectors][k % kVectors] = word_of(k / kVectors, at + 1);
    prefetcher.advance();
    const std::byte* weights = group + (scale_bytes * kWidth);
    const int64_t header = at;
    at += kDynamicHeaderWords;
    const int64_t group_end = at + words;
    do {
      kRows <= 3 ? prefetch_words<kVectors * kBits / 4>(weights) : prefetcher.advance();
      TAPER_UNROLL
      for (int u = 0; u < kSteps; ++u, ++at) {
        Words columns[kVectors];
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v)
          columns[v] = weights_at<kBits, kVectors>(weights, u, v, levels);
        TAPER_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Words x = word_of(r, at);
          TAPER_UNROLL
          for (int v = 0; v < kVectors; ++v)
            sums[r][v] = pinned(Sums::add(sums[r][v], x, columns[v]));
        }
      }
      weights += kWidth * kBits * kSteps / kUnroll;
    } while (at != group_end);

    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const V row_scale = splat(rows[r][header]);
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* const total = &totals.rows[r][v * kLanes];
        V sum = to_floats(Sums::whole(sums[r][v]));
        if constexpr (kHasScales) sum = sum * load(&totals.scales[v * kLanes]);
        store(hn::MulAdd(sum, row_scale, load(total)), total);
      }
    }
    if (part == parts) {
      group = weights;
      part = 0;
    }
  }
  shared = prefetcher;
}

/// Scales a tile's totals by column, adds the bias or what the output has, and stores them.
template <int kVectors, bool kWhole>
HWY_NOINLINE void store_totals(const GemmBlock& gemm, const Tile& tile, const Finisher& shared,
                               const Totals& totals, const std::byte* panel, int64_t column) {
  const Finisher finisher = shared;  // A copy that no store can alias.
  const int64_t tail = kWhole ? kLanes : gemm.weights.columns - ((kVectors - 1) * kLanes);
  const auto lanes_of = [&](int vector) { return vector == kVectors - 1 ? tail : kLanes; };
  const bool accumulates = gemm.accumulates;
  float* const output = gemm.to.output;
  V scales[kVectors];
  V starts[kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    scales[v] = gemm.weights.format.has_column_scales ? load_scales(panel, 4, v) : splat(1);
    starts[v] = gemm.to.bias != nullptr ? load(gemm.to.bias + column + (v * kLanes), lanes_of(v))
                                        : splat(0);
  }
  for (int32_t r = 0, rows = tile.rows; r < rows; ++r) {
    const int64_t offset = tile.output[r] + column;
    V row[1][kVectors];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      row[0][v] =
          hn::MulAdd(load(&totals.rows[r][v * kLanes]), scales[v],
                     accumulates ? load(output + offset + (v * kLanes), lanes_of(v)) : starts[v]);
    }
    finisher.finish_and_store(row, output, [offset](int /*row*/) { return offset; }, tail);
  }
}

using AddGroups = void (*)(const WeightFormat&, const float* const*, Interval, const std::byte*,
                           Prefetcher&, Totals&);

template <typename Sums, int kVectors>
HWY_INLINE AddGroups choose_kernel(const WeightFormat& format, int64_t rows) {
  AddGroups chosen = nullptr;
  with_height<kIsRareWithoutDots && Sums::kIsHalved>(
      rows, [&]<typename Rows>(Rows) HWY_ATTR TAPER_INLINE {
        chosen = format.has_column_scales ? add_groups<Sums, 8, false, Rows::value, kVectors>
                                          : add_groups<Sums, 8, true, Rows::value, kVectors>;
        if constexpr (Rows::value <= kMostNibbleRows) {
          if (format.bits == 4) chosen = add_groups<Sums, 4, true, Rows::value, kVectors>;
        }
      });
  return chosen;
}

template <typename Sums, int kVectors>
HWY_INLINE void multiply_tile(const GemmBlock& gemm, const Tile& tile, const Finisher& finisher,
                              const Prefetcher& first_prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const WeightFormat& format = gemm.weights.format;
  const AddGroups add = choose_kernel<Sums, kVectors>(format, tile.rows);
  const auto finish =
      gemm.weights.columns == kWidth ? store_totals<kVectors, true> : store_totals<kVectors, false>;
  const auto group_words = static_cast<uint32_t>(input_words_of_group(format));
  const int64_t group_bytes = format.group_bytes() * kWidth;
  const float* rows[kTileRows];
  for (int32_t r = 0; r < kTileRows; ++r)
    rows[r] = static_cast<const float*>(gemm.input) +
              (tile.input[std::min(r, tile.rows - 1)] - gemm.input_start);

  for (int64_t index = 0; index < gemm.panels; ++index) {
    const std::byte* const panel = gemm.weights.data + (index * gemm.panel_stride);
    Prefetcher prefetcher = first_prefetcher;
    prefetcher.address += index * gemm.upcoming_stride;
    Totals totals;
    TAPER_UNROLL
    for (int k = 0; k < kTileRows * kVectors; ++k)
      store(splat(0), &totals.rows[k / kVectors][k % kVectors * kLanes]);
    for (const Run& run : std::span(gemm.runs + tile.first_run, gemm.runs + tile.end_run)) {
      const int64_t first = std::max<int64_t>(run.k, gemm.k_range.begin);
      const int64_t end = std::min<int64_t>(run.k + run.length, gemm.k_range.end);
      if (first >= end) continue;
      add(format, rows, {run.offset + (first - run.k), run.offset + (end - run.k)},
          panel + (format.leading_bytes() * kWidth) +
              (static_cast<uint32_t>(first - gemm.panel_start) / group_words * group_bytes),
          prefetcher, totals);
    }
    finish(gemm, tile, finisher, totals, panel, index * kWidth);
  }
}

void multiply_rounded_bytes(const GemmBlock& gemm) {
  with_byte_sums([&]<typename Sums>(Sums) HWY_ATTR {
    with_vectors(gemm.weights.columns, [&]<typename Vectors>(Vectors) HWY_ATTR {
      for_each_tile<Vectors::value>(
          gemm, [&](const Tile& tile, const Finisher& finisher, Prefetcher prefetcher) HWY_ATTR {
            multiply_tile<Sums, Vectors::value>(gemm, tile, finisher, prefetcher);
          });
    });
  });
}

/// Writes whole groups as those of 8 bits.
void unpack_nibbles(const WeightPanel& panel, Interval k_range, std::byte* to) {
  const WeightFormat format = panel.format;
  const uint8_t* const levels = kLevels[format.is_uneven ? 1 : 0].data();
  const int64_t group_words = input_words_of_group(format);
  with_vectors(panel.columns, [&]<typename Vectors>(Vectors) HWY_ATTR {
    constexpr int kVectors = Vectors::value;
    constexpr int64_t kWidth = kVectors * kLanes;
    const std::byte* from =
        panel.data + (k_range.begin / group_words * format.group_bytes() * kWidth);
    for (int64_t k = k_range.begin; k < k_range.end; k += group_words) {
      for (int64_t bytes = 0; bytes < format.scale_bytes;
           bytes += 2, from += 2 * kWidth, to += 2 * kWidth)
        std::memcpy(to, from, 2 * kWidth);
      for (int64_t at = 0; at < format.group_size; at += kDynamicGroupStep, from += 4 * kWidth) {
        TAPER_UNROLL
        for (int v = 0; v < 2 * kVectors; ++v, to += kVectorBytes) {
          hn::StoreU(weights_at<4, kVectors>(from, v / kVectors, v % kVectors, levels), kWords,
                     reinterpret_cast<int32_t*>(to));
        }
      }
    }
  });
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply_rounded_bytes);
HWY_EXPORT(unpack_nibbles);

namespace {

constexpr Microkernel kernel_named(std::string_view name, bool unpacks) {
  Microkernel kernel{
      .name = name,
      .multiply = [](const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(multiply_rounded_bytes)(gemm); },
      .cuts = Microkernel::BetweenGroups,
      .takes_many_panels = true,
      .prepare = round_rows_to_int8,
      .prepared_length =
          [](const WeightFormat& format, int64_t length) {
            return ceil_div(length, format.group_size) * input_words_of_group(format);
          }};
  if (!unpacks) return kernel;
  kernel.unpack = [](const WeightPanel& weights, Interval k_range, float* panel) {
    HWY_DYNAMIC_DISPATCH(unpack_nibbles)(weights, k_range, reinterpret_cast<std::byte*>(panel));
  };
  kernel.multiply = [](const GemmBlock& gemm) {
    GemmBlock unpacked = gemm;
    unpacked.weights.format.bits = 8;
    HWY_DYNAMIC_DISPATCH(multiply_rounded_bytes)(unpacked);
  };
  return kernel;
}

}  // namespace

const Microkernel& dynamic_int8_kernel(const WeightFormat& format, int64_t rows) {
  static constexpr Microkernel kKernels[2][2] = {
      {kernel_named("dynamic int8 ", false), kernel_named("dynamic int8 ", true)},
      {kernel_named("dynamic int16 ", false), kernel_named("dynamic int16 ", true)}};
  return kKernels[format.input_parts - 1][format.bits == 4 && rows > kMostNibbleRows ? 1 : 0];
}

}  // namespace taper::cpu
#endif
