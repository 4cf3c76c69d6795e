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
};

alignas(64) constexpr float kZeros[kPanelWidth] = {};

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

/// Sums the tile's groups within the block's range of K. Returns false if there are none.
template <typename Sums, int kBits, int kRows, int kVectors>
HWY_NOINLINE bool sum_groups(const GemmBlock& gemm, const Tile& tile, const std::byte* groups,
                             Prefetcher prefetcher, Totals& totals) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const WeightFormat& format = gemm.weights.format;
  const int64_t words = format.group_size / 4;
  const int64_t scale_bytes = format.scale_bytes;
  const uint8_t* const levels = kLevels[format.is_uneven ? 1 : 0].data();
  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r)
    rows[r] = static_cast<const float*>(gemm.input) + (tile.input[r] - gemm.input_start);
  const auto word_of = [&](int r, int64_t at) HWY_ATTR TAPER_INLINE {
    return hn::BitCast(kWords, splat(rows[r][at]));
  };

  const float* earlier = kZeros;
  int64_t earlier_stride = 0;
  for (const Run& run : std::span(gemm.runs + tile.first_run, gemm.runs + tile.end_run)) {
    const auto first = static_cast<uint32_t>(std::max<int64_t>(run.k, gemm.k_range.begin));
    const int64_t end =
        run.offset + (std::min<int64_t>(run.k + run.length, gemm.k_range.end) - run.k);
    const std::byte* group = groups + (first / static_cast<uint32_t>(input_words_of_group(format)) *
                                       format.group_bytes() * kWidth);
    for (int64_t at = run.offset + (int64_t{first} - run.k), part = 1; at < end; ++part) {
      const int64_t header = at;
      Words sums[kRows][kVectors];
      TAPER_UNROLL
      for (int k = 0; k < kRows * kVectors; ++k)
        sums[k / kVectors][k % kVectors] = word_of(k / kVectors, header + 1);
      prefetcher.advance();
      const std::byte* weights = group + (scale_bytes * kWidth);
      at += kDynamicHeaderWords;
      const int64_t group_end = at + words;
      do {
        kRows <= 2 ? prefetch_words<kVectors * kBits / 4>(weights) : prefetcher.advance();
        TAPER_UNROLL
        for (int u = 0; u < kUnroll; ++u, ++at) {
          Words columns[kVectors];
          TAPER_UNROLL
          for (int v = 0; v < kVectors; ++v)
            columns[v] = weights_at<kBits, kVectors>(weights, u, v, levels);
          TAPER_UNROLL
          for (int r = 0; r < kRows; ++r) {
            const Words x = word_of(r, at);
            TAPER_UNROLL
            for (int v = 0; v < kVectors; ++v) sums[r][v] = Sums::add(sums[r][v], x, columns[v]);
          }
        }
        weights += kWidth * kBits;
      } while (at < group_end);

      const auto add_to_totals = [&](const auto& scaled) HWY_ATTR TAPER_INLINE {
        TAPER_UNROLL
        for (int r = 0; r < kRows; ++r, earlier += earlier_stride) {
          const V row_scale = splat(rows[r][header]);
          TAPER_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            store(hn::MulAdd(scaled(to_floats(Sums::whole(sums[r][v])), v), row_scale,
                             load(earlier + (v * kLanes))),
                  &totals.rows[r][v * kLanes]);
          }
        }
      };
      if (scale_bytes == 0) {
        add_to_totals([](V sum, int /*vector*/) HWY_ATTR { return sum; });
      } else {
        V scales[kVectors];
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) scales[v] = load_scales(group, scale_bytes, v);
        add_to_totals([&](V sum, int vector) HWY_ATTR { return sum * scales[vector]; });
      }
      earlier = totals.rows[0];
      earlier_stride = kPanelWidth;
      if (part == format.input_parts) {
        group = weights;
        part = 0;
      }
    }
  }
  return earlier_stride != 0;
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

template <typename Sums, int kVectors>
HWY_INLINE void multiply_tile(const GemmBlock& gemm, const Tile& tile, const Finisher& finisher,
                              Prefetcher prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const WeightFormat& format = gemm.weights.format;
  Totals totals;
  for (int64_t index = 0; index < gemm.panels; ++index, prefetcher.address += gemm.panel_stride) {
    const std::byte* const panel = gemm.weights.data + (index * gemm.panel_stride);
    const std::byte* const groups = panel + (format.leading_bytes() * kWidth);
    with_constant<kTileRows>(tile.rows, [&]<typename Rows>(Rows) HWY_ATTR TAPER_INLINE {
      const auto sum = format.bits == 4 ? sum_groups<Sums, 4, Rows::value, kVectors>
                                        : sum_groups<Sums, 8, Rows::value, kVectors>;
      if (!sum(gemm, tile, groups, prefetcher, totals)) totals = {};
    });
    const auto finish = gemm.weights.columns == kWidth ? store_totals<kVectors, true>
                                                       : store_totals<kVectors, false>;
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

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply_rounded_bytes);

constexpr Microkernel kDynamicInt8Kernel{
    .name = "dynamic int8 ",
    .multiply = [](const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(multiply_rounded_bytes)(gemm); },
    .cuts = Microkernel::BetweenGroups,
    .takes_many_panels = true,
    .prepare = round_rows_to_int8,
    .prepared_length =
        [](const WeightFormat& format, int64_t length) {
          return ceil_div(length, format.group_size) * input_words_of_group(format);
        }};

constexpr Microkernel kDynamicInt16Kernel = [] {
  Microkernel kernel = kDynamicInt8Kernel;
  kernel.name = "dynamic int16 ";
  return kernel;
}();

}  // namespace taper::cpu
#endif
