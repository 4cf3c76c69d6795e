// The steps of an online softmax that attention's kernels share.
// Highway includes this once for each instruction set.
#if defined(TAPER_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_SOFTMAX_INL_H
#undef TAPER_SOFTMAX_INL_H
#else
#define TAPER_SOFTMAX_INL_H
#endif

#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

/// What to subtract from scores. Until a query has seen a key, its running max is minus infinity.
HWY_INLINE V baseline(V row_max) {
  return hn::IfThenZeroElse(row_max == splat(-kInfinity), row_max);
}

/// exp(x) for x up to 0, and zero far below. It works in base 2, which takes fewer operations than
/// `quick_exp`, and loses accuracy only in probabilities that are small beside the largest.
HWY_INLINE V softmax_exp(V x) {
  const V power = at_least(x * splat(std::numbers::log2e_v<float>), splat(-127));
  // Adding 1.5 * 2^23 rounds to an integer in the low bits, and 127 makes that an exponent.
  const V shifter = splat(0x1.8p23F + 127);
  const V shifted = power + shifter;
  return polynomial(power - (shifted - shifter), 1.0F, 0.693146977F, 0.240222421F, 0.0555073258F,
                    0.00967151265F, 0.00132647269F) *
         as_exponent(shifted);
}

HWY_INLINE V reciprocal(V denominator, bool safe) {
  const V plain = splat(1) / denominator;
  return safe ? hn::IfThenZeroElse(denominator == splat(0), plain) : plain;
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
