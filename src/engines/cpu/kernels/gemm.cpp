// The float GEMM microkernel, on which convolutions rest too.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Accumulates the parts of some runs that lie within `k_range`.
template <int kRows, int kVectors>
HWY_INLINE void add_runs(V (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                         std::span<const Run> runs, Interval k_range, const float* panel,
                         int64_t panel_start, Prefetcher prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  // One row or one vector has too few sums to hide the latency of a multiply-add, so odd values of
  // k get sums of their own.
  constexpr bool kSplits = kRows == 1 || kVectors == 1;
  V odd_sums[kRows][kVectors];
  TAPER_UNROLL
  for (int k = 0; k < kRows * kVectors; ++k) odd_sums[k / kVectors][k % kVectors] = splat(0);

  for (const Run& run : runs) {
    const int64_t first = std::max<int64_t>(run.k, k_range.begin);
    const int64_t end = run.offset + (std::min<int64_t>(run.k + run.length, k_range.end) - run.k);
    const float* weights = panel + ((first - panel_start) * kWidth);
    int64_t at = run.offset + (first - run.k);
    for (; (kSplits || kStepsAtOnce > 1) && at + kUnroll <= end;
         at += kUnroll, weights += kUnroll * kWidth) {
      prefetcher.advance();
      TAPER_UNROLL
      for (int u = 0; u < kUnroll; ++u)
        add_outer_product(kSplits && u % 2 == 1 ? odd_sums : sums, rows, at + u,
                          weights + (u * kWidth));
    }
    for (; at < end; ++at, weights += kWidth) add_outer_product(sums, rows, at, weights);
  }
  if constexpr (kSplits) {
    TAPER_UNROLL
    for (int k = 0; k < kRows * kVectors; ++k)
      sums[k / kVectors][k % kVectors] += odd_sums[k / kVectors][k % kVectors];
  }
}

/// `kWhole` says that the columns fill their last vector.
template <int kRows, int kVectors, bool kWhole>
HWY_NOINLINE void multiply_tile(const GemmBlock& gemm, const Tile& tile, const Finisher& finisher,
                                Prefetcher prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t tail = kWhole ? kLanes : gemm.weights.columns - (kWidth - kLanes);
  const auto count = [=](int v) { return v == kVectors - 1 ? tail : kLanes; };
  const std::span runs(gemm.runs + tile.first_run, gemm.runs + tile.end_run);
  // Runs of length 1 need no loops of their own, as long as all of them lie within this block of K.
  const bool has_unit_runs =
      tile.has_unit_runs && gemm.k_range.begin == 0 && runs.back().k < gemm.k_range.end;
  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = static_cast<const float*>(gemm.input) + tile.input[r];

  for (int64_t panel = 0; panel < gemm.panels; ++panel) {
    const int64_t column = panel * kWidth;
    V sums[kRows][kVectors];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V start = gemm.to.bias != nullptr && !gemm.accumulates
                          ? load(gemm.to.bias + column + (v * kLanes), count(v))
                          : splat(0);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
    const auto* weights =
        reinterpret_cast<const float*>(gemm.weights.data + (panel * gemm.panel_stride));
    if (has_unit_runs) {
      for (const Run& run : runs)
        add_outer_product(sums, rows, run.offset, weights + (run.k * kWidth));
    } else {
      add_runs(sums, rows, runs, gemm.k_range, weights, gemm.panel_start, prefetcher);
    }
    if (gemm.accumulates) {
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] += load(gemm.to.output + tile.output[r] + column + (v * kLanes), count(v));
      }
    }
    prefetcher.address += gemm.panel_stride;
    finisher.finish_and_store(
        sums, gemm.to.output, [&](int r) { return tile.output[r] + column; }, tail);
  }
}

void multiply(const GemmBlock& gemm) {
  with_panel_width(gemm.weights.columns, [&]<typename Vectors, typename Whole>(Vectors,
                                                                               Whole) HWY_ATTR {
    for_each_tile<Vectors::value>(gemm, [&](const Tile& tile, const Finisher& finisher,
                                            Prefetcher prefetcher) HWY_ATTR {
      with_constant<kTileRows>(tile.rows, [&]<typename Rows>(Rows) HWY_ATTR {
        multiply_tile<Rows::value, Vectors::value, Whole::value>(gemm, tile, finisher, prefetcher);
      });
    });
  });
}

void finish(std::span<const Tile> tiles, int64_t columns, const FloatOutput& to) {
  const Finisher finisher(to.epilogue, to.residual);
  for (const Tile& tile : tiles) {
    const std::span rows = std::span(tile.output).first(tile.rows);
    for (const int32_t row : rows) {
      for_each_vector(columns, [&](int64_t at, int64_t count) HWY_ATTR {
        finisher.finish_and_store(load(to.output + row + at, count), to.output, row + at, count);
      });
    }
    if (finisher.has_late_epilogue()) finisher.late_epilogue(to.output, rows, columns);
  }
}

SimdFacts facts() { return {HWY_TARGET, kLanes, kPanelVectors, kBlockVectors, kWidensFloat16}; }

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(finish);
HWY_EXPORT(facts);

void multiply_floats(const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(multiply)(gemm); }

constexpr Microkernel kFloat32Kernel{.name = "",
                                     .multiply = multiply_floats,
                                     .cuts = Microkernel::BetweenWords,
                                     .takes_many_panels = true};

void finish_tiles(std::span<const Tile> tiles, int64_t columns, const FloatOutput& to) {
  HWY_DYNAMIC_DISPATCH(finish)(tiles, columns, to);
}

SimdFacts simd_facts() { return HWY_DYNAMIC_DISPATCH(facts)(); }

}  // namespace taper::cpu
#endif
