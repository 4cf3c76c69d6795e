// The matrix product kernel, on which convolutions and attention rest too.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Terms in one turn of the inner loop, which issues one prefetch.
constexpr int kUnroll = 2;

/// Walks through the upcoming weights at a pace that ends with the current ones.
struct Prefetcher {
  uintptr_t address;
  uintptr_t step;

  explicit Prefetcher(const PanelProduct& product)
      : address(reinterpret_cast<uintptr_t>(product.upcoming.data())) {
    const auto turns =
        static_cast<uint32_t>((product.tiles.size() * product.depth.size() / kUnroll) + 1);
    step = std::min<uint32_t>(
        (static_cast<uint32_t>(product.upcoming.size_bytes()) + turns - 1) / turns, 64);
    if (product.upcoming.empty()) address = reinterpret_cast<uintptr_t>(product.panel);
  }

  HWY_INLINE void advance() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end, where a pointer may not.
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    address += step;
  }
};

template <int kRows, int kVectors>
HWY_INLINE void add_term(V (&sums)[kRows][kVectors], const float* const (&rows)[kRows], int64_t at,
                         const float* weights) {
  V columns[kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) columns[v] = load(weights + (v * kLanes));
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const V input = splat(rows[r][at]);
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(input, columns[v], sums[r][v]);
  }
}

/// `kWhole` says that the columns fill their last vector.
template <int kRows, int kVectors, bool kWhole>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, const Tile& tile,
                                const Finisher& shared_finisher, Prefetcher& shared_prefetcher) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t tail = kWhole ? kLanes : product.columns - (kWidth - kLanes);
  const auto count = [tail](int v) { return v == kVectors - 1 ? tail : kLanes; };
  float* const output = product.output;

  V sums[kRows][kVectors];
  if (product.accumulates) {
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = load(output + tile.output[r] + (v * kLanes), count(v));
    }
  } else {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V start =
          product.bias != nullptr ? load(product.bias + (v * kLanes), count(v)) : splat(0);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
  }

  const float* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = product.input + tile.input[r];
  Prefetcher prefetcher = shared_prefetcher;
  for (const Run& run : std::span(product.runs + tile.first_run, product.runs + tile.end_run)) {
    const int64_t first = std::max<int64_t>(run.k, product.depth.begin);
    const int64_t end =
        run.offset + (std::min<int64_t>(run.k + run.length, product.depth.end) - run.k);
    const float* weights = product.panel + ((first - product.panel_start) * kWidth);
    int64_t at = run.offset + (first - run.k);
    for (; at + kUnroll <= end; at += kUnroll, weights += kUnroll * kWidth) {
      prefetcher.advance();
      TAPER_UNROLL
      for (int u = 0; u < kUnroll; ++u) add_term(sums, rows, at + u, weights + (u * kWidth));
    }
    for (; at < end; ++at, weights += kWidth) add_term(sums, rows, at, weights);
  }
  shared_prefetcher = prefetcher;

  const Finisher finisher = shared_finisher;  // A copy that no store can alias.
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const int64_t row = tile.output[r];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v)
      finisher.finish_and_store(sums[r][v], output, row + (v * kLanes), count(v));
  }
}

template <int kVectors, bool kWhole>
void multiply_panel(const PanelProduct& product) {
  const Finisher finisher(product.epilogue, product.residual);
  Prefetcher prefetcher(product);
  for (const Tile& tile : product.tiles) {
    with_constant<kTileRows>(tile.rows, [&](auto rows) HWY_ATTR {
      multiply_tile<decltype(rows)::value, kVectors, kWhole>(product, tile, finisher, prefetcher);
    });
    if (finisher.has_second_pass())
      finisher.second_pass(product.output, std::span(tile.output).first(tile.rows),
                           product.columns);
  }
}

void multiply(const PanelProduct& product) {
  with_constant<kPanelVectors>((product.columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    constexpr int kVectors = decltype(vectors)::value;
    product.columns % kLanes == 0 ? multiply_panel<kVectors, true>(product)
                                  : multiply_panel<kVectors, false>(product);
  });
}

SimdFacts facts() { return {HWY_TARGET, kLanes, kPanelVectors}; }

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(facts);

void multiply_tiles(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }
SimdFacts simd_facts() { return HWY_DYNAMIC_DISPATCH(facts)(); }

}  // namespace taper::cpu
#endif
