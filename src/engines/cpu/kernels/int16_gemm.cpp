// The GEMM microkernel for factors in int16.
#include "engines/cpu/kernels/dynamic_int8.h"
#include "engines/cpu/kernels/int16.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/int16_gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

static_assert(kInt16GroupStep == int64_t{2} * kUnroll);

/// A tile's sums as floats. The registers are taken by the integers.
struct alignas(64) Totals {
  float rows[kTileRows][kPanelWidth];
  float bias[kPanelWidth];
};

/// One tile by one panel.
struct TileProduct {
  const GemmBlock& gemm;
  const Tile& tile;
  const Finisher& finisher;
  const float* weights;
  int64_t column;
};

/// Stores sums of `kRows` rows from `first` on. Their last vector has `tail` lanes.
template <int kRows, int kVectors>
HWY_INLINE void store_sums(V (&sums)[kRows][kVectors], const TileProduct& product, int first,
                           int64_t tail) {
  float* const output = product.gemm.to.output;
  const auto offset_of = [&tile = product.tile, first, column = product.column](int r) {
    return tile.output[first + r] + column;
  };
  if (product.gemm.accumulates) {
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] += load(output + offset_of(r) + (v * kLanes), v == kVectors - 1 ? tail : kLanes);
    }
  }
  const Finisher finisher = product.finisher;  // A copy that no store can alias.
  finisher.finish_and_store(sums, output, offset_of, tail);
}

/// Adds the tile's groups within the block's range of K to the bias. Returns where those totals
/// are, and how far their rows lie apart. A common tile stores them itself, and returns null.
template <typename Pairs, int kRows, int kVectors>
HWY_NOINLINE std::pair<const float*, int64_t> sum_groups(const TileProduct& product,
                                                         Prefetcher prefetcher, Totals& totals) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const GemmBlock& gemm = product.gemm;
  const int64_t words = gemm.weights.format.group_size / 2;
  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r)
    rows[r] = static_cast<const float*>(gemm.input) + (product.tile.input[r] - gemm.input_start);

  const float* earlier = totals.bias;
  int64_t earlier_stride = 0;
  const Run* const runs_end = gemm.runs + product.tile.end_run;
  for (const Run* run = gemm.runs + product.tile.first_run; run < runs_end; ++run) {
    const int64_t first = std::max<int64_t>(run->k, gemm.k_range.begin);
    const int64_t end =
        run->offset + (std::min<int64_t>(run->k + run->length, gemm.k_range.end) - run->k);
    const float* weights = product.weights + ((first - gemm.panel_start) * kWidth);
    for (int64_t group = run->offset + (first - run->k); group < end; group += 1 + words) {
      const float* const scales = weights;
      weights += kWidth;
      Words sums[kRows][kVectors];
      TAPER_UNROLL
      for (int k = 0; k < kRows * kVectors; ++k)
        sums[k / kVectors][k % kVectors] = hn::Zero(kWords);
      int64_t at = group + 1;
      do {
        prefetcher.advance();
        TAPER_UNROLL
        for (int u = 0; u < kStepsAtOnce; ++u, ++at, weights += kWidth)
          add_pairs<Pairs>(sums, rows, at, weights);
      } while (at <= group + words);

      V floats[kRows][kVectors];
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r, earlier += earlier_stride) {
        const V row_scale = splat(rows[r][group]);
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const V scaled = to_floats(sums[r][v]) * load(scales + (v * kLanes));
          floats[r][v] = hn::MulAdd(scaled, row_scale, load(earlier + (v * kLanes)));
        }
      }
      if constexpr (kRows >= kTileRows - 1) {
        const bool is_last = at == end && (run + 1 == runs_end || run[1].k >= gemm.k_range.end);
        if (is_last && gemm.weights.columns == kWidth) {
          store_sums(floats, product, 0, kLanes);
          return {nullptr, 0};
        }
      }
      TAPER_UNROLL
      for (int k = 0; k < kRows * kVectors; ++k)
        store(floats[k / kVectors][k % kVectors],
              &totals.rows[k / kVectors][k % kVectors * kLanes]);
      earlier = totals.rows[0];
      earlier_stride = kPanelWidth;
    }
  }
  return {earlier, earlier_stride};
}

template <typename Pairs, int kVectors, bool kWhole>
HWY_INLINE void multiply_tile(const GemmBlock& gemm, const Tile& tile, const Finisher& finisher,
                              Prefetcher prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const float* const bias = gemm.accumulates ? nullptr : gemm.to.bias;
  const int64_t tail = kWhole ? kLanes : gemm.weights.columns - (kWidth - kLanes);
  Totals totals;
  for (int64_t panel = 0; panel < gemm.panels;
       ++panel, prefetcher.address += gemm.upcoming_stride) {
    const TileProduct product{
        gemm, tile, finisher,
        reinterpret_cast<const float*>(gemm.weights.data + (panel * gemm.panel_stride)),
        panel * kWidth};
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(bias != nullptr
                ? load(bias + product.column + (v * kLanes), v == kVectors - 1 ? tail : kLanes)
                : splat(0),
            totals.bias + (v * kLanes));
    }
    std::pair<const float*, int64_t> left;
    with_constant<kTileRows>(tile.rows, [&]<typename Rows>(Rows) HWY_ATTR TAPER_INLINE {
      left = sum_groups<Pairs, Rows::value, kVectors>(product, prefetcher, totals);
    });
    const auto [first, stride] = left;
    for (int32_t r = 0; first != nullptr && r < tile.rows; ++r) {
      V row[1][kVectors];
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) row[0][v] = load(first + (r * stride) + (v * kLanes));
      store_sums(row, product, r, tail);
    }
  }
}

void multiply_pairs(const GemmBlock& gemm) {
  with_best_pairs([&]<typename Pairs>(Pairs) HWY_ATTR {
    with_panel_width(
        gemm.weights.columns, [&]<typename Vectors, typename Whole>(Vectors, Whole) HWY_ATTR {
          for_each_tile<Vectors::value>(gemm, [&](const Tile& tile, const Finisher& finisher,
                                                  Prefetcher prefetcher) HWY_ATTR {
            multiply_tile<Pairs, Vectors::value, Whole::value>(gemm, tile, finisher, prefetcher);
          });
        });
  });
}

/// Writes whole groups of int8 as those of int16.
void widen_bytes(const WeightPanel& panel, Interval k_range, float* to) {
  const int64_t width = round_up(panel.columns, kLanes);
  const int64_t words = panel.format.group_size / 2;
  const int64_t half_bytes = words * width;
  const auto signed_bytes = [](const std::byte* at) HWY_ATTR {
    return load_words(at) ^
           hn::Set(kWords, static_cast<int32_t>(kDynamicWeightOffset * 0x01010101U));
  };
  for (int64_t group = k_range.begin / (1 + words); group < k_range.end / (1 + words); ++group) {
    std::memcpy(to, panel.data, width * sizeof(float));
    to += width;
    const std::byte* from = panel.data + (width * sizeof(float)) + (2 * group * half_bytes);
    for (int64_t word = 0; word < words; word += 4, to += 3 * width) {
      for (int64_t lane = 0; lane < width; lane += kLanes, from += kVectorBytes, to += kLanes) {
        Words low = signed_bytes(from);
        Words high = signed_bytes(from + half_bytes);
        TAPER_UNROLL
        for (int k = 3; k >= 0; --k) {
          const Words pair = hn::OrAnd(hn::ShiftLeft<16>(hn::ShiftRight<24>(high)),
                                       hn::ShiftRight<24>(low), hn::Set(kWords, 0xFFFF));
          store(hn::BitCast(kFloats, pair), to + (k * width));
          low = hn::ShiftLeft<8>(low);
          high = hn::ShiftLeft<8>(high);
        }
      }
    }
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply_pairs);
HWY_EXPORT(widen_bytes);

constexpr Microkernel kInt16Kernel{
    .name = "int16 ",
    .multiply = [](const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(multiply_pairs)(gemm); },
    .cuts = Microkernel::BetweenGroups,
    .takes_many_panels = true,
    .prepare = round_rows,
    .prepared_length =
        [](const WeightFormat& format, int64_t length) {
          return ceil_div(length, format.group_size) * (1 + (format.group_size / 2));
        }};

constexpr Microkernel kWidenedInt8Kernel = [] {
  Microkernel kernel = kInt16Kernel;
  kernel.name = "dynamic int16 ";
  kernel.unpack = [](const WeightPanel& weights, Interval k_range, float* panel) {
    HWY_DYNAMIC_DISPATCH(widen_bytes)(weights, k_range, panel);
  };
  return kernel;
}();

}  // namespace taper::cpu
#endif
