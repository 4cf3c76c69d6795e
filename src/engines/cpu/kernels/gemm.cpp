// The float GEMM microkernel, on which convolutions rest too.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Elements of K in one iteration of the inner loop, which issues one prefetch.
constexpr int kUnroll = 2;

/// Walks through an upcoming panel, at a pace that ends with the last tile.
struct Prefetcher {
  uintptr_t address;
  uintptr_t step;

  HWY_INLINE void advance() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end, where a pointer may not.
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    address += step;
  }
};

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
    for (; at + kUnroll <= end; at += kUnroll, weights += kUnroll * kWidth) {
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
  const int64_t tail = kWhole ? kLanes : gemm.columns - (kWidth - kLanes);
  const auto count = [=](int v) { return v == kVectors - 1 ? tail : kLanes; };
  const std::span runs(gemm.runs + tile.first_run, gemm.runs + tile.end_run);
  // Runs of length 1 need no loops of their own, as long as all of them lie within this block of K.
  const bool has_unit_runs =
      tile.has_unit_runs && gemm.k_range.begin == 0 && runs.back().k < gemm.k_range.end;
  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = gemm.input + tile.input[r];

  for (int64_t panel = 0; panel < gemm.panels; ++panel) {
    const int64_t column = panel * kWidth;
    V sums[kRows][kVectors];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V start = gemm.bias != nullptr && !gemm.accumulates
                          ? load(gemm.bias + column + (v * kLanes), count(v))
                          : splat(0);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
    const float* weights = gemm.panel + (panel * gemm.panel_stride);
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
          sums[r][v] += load(gemm.output + tile.output[r] + column + (v * kLanes), count(v));
      }
    }
    prefetcher.address += gemm.panel_stride * sizeof(float);
    finisher.finish_and_store(
        sums, gemm.output, [&](int r) { return tile.output[r] + column; }, tail);
  }
}

template <int kVectors, bool kWhole>
void multiply_panels(const GemmBlock& gemm) {
  constexpr uint32_t kCacheLine = 64;
  constexpr uint32_t kIterationBytes = kUnroll * kVectors * sizeof(V);
  const Finisher finisher(gemm.epilogue, gemm.residual);
  const auto tiles = static_cast<uint32_t>(gemm.tiles.size());
  // A single tile, as in a GEMV, reads its weights in one stream, which the processor follows by
  // itself.
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(gemm.panel), 0};
  if (gemm.upcoming != nullptr && tiles > 1) {
    prefetcher = {reinterpret_cast<uintptr_t>(gemm.upcoming),
                  std::min((kIterationBytes + tiles - 1) / tiles, kCacheLine)};
  }
  for (const Tile& tile : gemm.tiles) {
    with_constant<kTileRows>(tile.rows, [&](auto rows) HWY_ATTR {
      multiply_tile<decltype(rows)::value, kVectors, kWhole>(gemm, tile, finisher, prefetcher);
    });
    prefetcher.address += prefetcher.step * (gemm.k_range.size() / kUnroll);
    if (finisher.has_late_epilogue())
      finisher.late_epilogue(gemm.output, std::span(tile.output).first(tile.rows),
                             gemm.panels * gemm.columns);
  }
}

void multiply(const GemmBlock& gemm) {
  with_constant<kPanelVectors>((gemm.columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    constexpr int kVectors = decltype(vectors)::value;
    gemm.columns % kLanes == 0 ? multiply_panels<kVectors, true>(gemm)
                               : multiply_panels<kVectors, false>(gemm);
  });
}

SimdFacts facts() { return {HWY_TARGET, kLanes, kPanelVectors, kBlockVectors}; }

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(facts);

void gemm_microkernel(const GemmBlock& gemm) { HWY_DYNAMIC_DISPATCH(multiply)(gemm); }
SimdFacts simd_facts() { return HWY_DYNAMIC_DISPATCH(facts)(); }

}  // namespace taper::cpu
#endif
