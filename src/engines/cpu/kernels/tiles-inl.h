// What kernels that keep a tile of sums in registers share.
// Highway includes this once for each instruction set.
#if defined(TAPER_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_TILES_INL_H
#undef TAPER_TILES_INL_H
#else
#define TAPER_TILES_INL_H
#endif

#include "engines/cpu/kernels/microkernels.h"
#include "engines/cpu/kernels/vectors-inl.h"

// Binaryen would interleave the steps of an unrolled loop, and the engine then spill their sums.
#if HWY_ARCH_WASM
#define TAPER_UNROLL_TWICE _Pragma("GCC unroll 1")
#else
#define TAPER_UNROLL_TWICE _Pragma("GCC unroll 2")
#endif

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

/// One step along K: adds the outer product of element `at` of each row with a row of a panel.
template <int kRows, int kVectors>
HWY_INLINE void add_outer_product(V (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                                  int64_t at, const float* panel_row) {
  V columns[kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) columns[v] = load(panel_row + (v * kLanes));
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const V input = splat(rows[r][at]);
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[r][v] = pinned(hn::MulAdd(input, columns[v], sums[r][v]));
  }
}

/// Elements of K in one iteration of a GEMM's inner loop, which issues one prefetch.
inline constexpr int kUnroll = 2;
/// How many of them a loop takes at once where registers are short: see `TAPER_UNROLL_TWICE`.
inline constexpr int kStepsAtOnce = HWY_ARCH_WASM ? 1 : kUnroll;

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

/// Calls `multiply(tile, finisher, prefetcher)` for each tile of a block whose panels have a word
/// for each element of K, and applies the rest of the epilogue.
template <int kVectors, typename Multiply>
HWY_INLINE void for_each_tile(const GemmBlock& gemm, const Multiply& multiply) {
  constexpr uint32_t kCacheLine = 64;
  const auto iteration_bytes =
      static_cast<uint32_t>(kLanes * kUnroll * kVectors * gemm.upcoming_bits / 8);
  const Finisher finisher(gemm.to.epilogue, gemm.to.residual);
  const auto tiles = static_cast<uint32_t>(gemm.tiles.size());
  // A single tile, as in a GEMV, reads its weights in one stream, which the processor follows by
  // itself.
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(gemm.weights.data), 0};
  if (gemm.upcoming != nullptr && tiles > 1) {
    prefetcher = {reinterpret_cast<uintptr_t>(gemm.upcoming),
                  std::min((iteration_bytes + tiles - 1) / tiles, kCacheLine)};
  }
  for (const Tile& tile : gemm.tiles) {
    multiply(tile, finisher, prefetcher);
    prefetcher.address += prefetcher.step * (gemm.k_range.size() / kUnroll);
    if (finisher.has_late_epilogue())
      finisher.late_epilogue(gemm.to.output, std::span(tile.output).first(tile.rows),
                             gemm.panels * gemm.weights.columns);
  }
}

/// Calls `action(vectors, whole)` with constants: how many vectors hold so many columns of a panel,
/// and whether they are known to fill the last.
template <typename Action>
HWY_INLINE void with_panel_width(int64_t columns, const Action& action) {
  with_constant<kPanelVectors>((columns + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    // In WebAssembly, a last panel that is narrow is not worth code of its own.
    using Whole = std::bool_constant<!HWY_ARCH_WASM || decltype(vectors)::value == kPanelVectors>;
    columns % kLanes == 0 ? action(vectors, Whole()) : action(vectors, std::false_type());
  });
}

/// Some rows as tiles of nearly equal heights, since a very low one would wait on latencies.
template <int kMax>
class EvenTiles {
 public:
  explicit EvenTiles(int64_t rows)
      : rows_(rows), low_(rows / ceil_div(rows, kMax)), higher_(rows % ceil_div(rows, kMax)) {}

  /// Calls `action(first, height)` with each height as a `std::integral_constant`.
  template <typename Action>
  HWY_INLINE void for_each(const Action& action) const {
    for (int64_t tile = 0, first = 0; first < rows_; ++tile) {
      const int64_t rows = low_ + (tile < higher_ ? 1 : 0);
      with_constant<kMax>(rows, [&](auto height) HWY_ATTR { action(first, height); });
      first += rows;
    }
  }

 private:
  int64_t rows_;
  int64_t low_;
  int64_t higher_;
};

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
