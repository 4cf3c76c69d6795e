// The matrix product kernel, on which convolutions rest too.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Terms in one turn of the inner loop, which issues one prefetch.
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

/// Adds the terms of some runs that lie within `depth`.
template <int kRows, int kVectors>
HWY_INLINE void add_runs(V (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                         std::span<const Run> runs, Interval depth, const float* panel,
                         int64_t panel_start, Prefetcher prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  // One row or one vector has too few sums to hide the latency of a multiply-add, so odd terms get
  // sums of their own.
  constexpr bool kSplits = kRows == 1 || kVectors == 1;
  V odd_sums[kRows][kVectors];
  TAPER_UNROLL
  for (int k = 0; k < kRows * kVectors; ++k) odd_sums[k / kVectors][k % kVectors] = splat(0);

  for (const Run& run : runs) {
    const int64_t first = std::max<int64_t>(run.k, depth.begin);
    const int64_t end = run.offset + (std::min<int64_t>(run.k + run.length, depth.end) - run.k);
    const float* weights = panel + ((first - panel_start) * kWidth);
    int64_t at = run.offset + (first - run.k);
    for (; at + kUnroll <= end; at += kUnroll, weights += kUnroll * kWidth) {
      prefetcher.advance();
      TAPER_UNROLL
      for (int u = 0; u < kUnroll; ++u)
        add_term(kSplits && u % 2 == 1 ? odd_sums : sums, rows, at + u, weights + (u * kWidth));
    }
    for (; at < end; ++at, weights += kWidth) add_term(sums, rows, at, weights);
  }
  if constexpr (kSplits) {
    TAPER_UNROLL
    for (int k = 0; k < kRows * kVectors; ++k)
      sums[k / kVectors][k % kVectors] += odd_sums[k / kVectors][k % kVectors];
  }
}

/// `kWhole` says that the columns fill their last vector.
template <int kRows, int kVectors, bool kWhole>
HWY_NOINLINE void multiply_tile(const GemmBlock& product, const Tile& tile,
                                const Finisher& finisher, Prefetcher prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t tail = kWhole ? kLanes : product.columns - (kWidth - kLanes);
  const auto count = [=](int v) { return v == kVectors - 1 ? tail : kLanes; };
  const std::span runs(product.runs + tile.first_run, product.runs + tile.end_run);
  // Lone terms need no loops of their own, as long as all of them lie within the depth.
  const bool are_lone =
      tile.has_lone_terms && product.depth.begin == 0 && runs.back().k < product.depth.end;
  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = product.input + tile.input[r];

  for (int64_t panel = 0; panel < product.panels; ++panel) {
    const int64_t column = panel * kWidth;
    V sums[kRows][kVectors];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V start = product.bias != nullptr && !product.accumulates
                          ? load(product.bias + column + (v * kLanes), count(v))
                          : splat(0);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
    const float* weights = product.panel + (panel * product.panel_stride);
    if (are_lone) {
      for (const Run& term : runs) add_term(sums, rows, term.offset, weights + (term.k * kWidth));
    } else {
      add_runs(sums, rows, runs, product.depth, weights, product.panel_start, prefetcher);
    }
    if (product.accumulates) {
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] += load(product.output + tile.output[r] + column + (v * kLanes), count(v));
      }
    }
    prefetcher.address += product.panel_stride * sizeof(float);
    finisher.finish_and_store(
        sums, product.output, [&](int r) { return tile.output[r] + column; }, tail);
  }
}

template <int kVectors, bool kWhole>
void multiply_panels(const GemmBlock& product) {
  constexpr uint32_t kCacheLine = 64;
  constexpr uint32_t kTurnBytes = kUnroll * kVectors * sizeof(V);
  const Finisher finisher(product.epilogue, product.residual);
  const auto tiles = static_cast<uint32_t>(product.tiles.size());
  // A lone tile reads its weights in one stream, which the processor follows by itself.
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(product.panel), 0};
  if (product.upcoming != nullptr && tiles > 1) {
    prefetcher = {reinterpret_cast<uintptr_t>(product.upcoming),
                  std::min((kTurnBytes + tiles - 1) / tiles, kCacheLine)};
  }
  for (const Tile& tile : product.tiles) {
    with_constant<kTileRows>(tile.rows, [&](auto rows) HWY_ATTR {
      multiply_tile<decltype(rows)::value, kVectors, kWhole>(product, tile, finisher, prefetcher);
    });
    prefetcher.address += prefetcher.step * (product.depth.size() / kUnroll);
    if (finisher.has_second_pass())
      finisher.second_pass(product.output, std::span(tile.output).first(tile.rows),
                           product.panels * product.columns);
  }
}

void multiply(const GemmBlock& product) {
  with_constant<kPanelVectors>((product.columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    constexpr int kVectors = decltype(vectors)::value;
    product.columns % kLanes == 0 ? multiply_panels<kVectors, true>(product)
                                  : multiply_panels<kVectors, false>(product);
  });
}

SimdFacts facts() { return {HWY_TARGET, kLanes, kPanelVectors, kSliceVectors}; }

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(facts);

void gemm_microkernel(const GemmBlock& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }
SimdFacts simd_facts() { return HWY_DYNAMIC_DISPATCH(facts)(); }

}  // namespace taper::cpu
#endif
