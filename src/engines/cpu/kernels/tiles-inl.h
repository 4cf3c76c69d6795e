// What kernels that keep a tile of sums in registers share.
// Highway includes this once for each instruction set.
#if defined(TAPER_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_TILES_INL_H
#undef TAPER_TILES_INL_H
#else
#define TAPER_TILES_INL_H
#endif

#include "engines/cpu/kernels/vectors-inl.h"

#define TAPER_UNROLL_TWICE _Pragma("GCC unroll 2")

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
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(input, columns[v], sums[r][v]);
  }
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
