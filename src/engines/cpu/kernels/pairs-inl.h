// Dot products of two int16 by two int16 in each lane, by the best means that a processor has.
// Highway includes this once for each instruction set.
#if defined(TAPER_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_PAIRS_INL_H
#undef TAPER_PAIRS_INL_H
#else
#define TAPER_PAIRS_INL_H
#endif

#include "engines/cpu/kernels/dots-inl.h"
#include "engines/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

struct PlainPairs {
  static HWY_INLINE Words add(Words sums, Words x, Words w) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // GCC would otherwise move the sums from register to register, and spill some.
    auto total = sums.raw;
    decltype(total) products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(total), "=&v"(products)
                 : "v"(x.raw), "v"(w.raw));
    return Words{total};
#elif (HWY_ARCH_X86 && HWY_TARGET == HWY_SSE4) || HWY_ARCH_WASM
    return sums + pair_products(x, w);
#elif HWY_ARCH_ARM_A64
    const int16x4_t pair = vget_low_s16(vreinterpretq_s16_s32(x.raw));
    return Words(vmlal_lane_s16(vmlal_lane_s16(sums.raw, vmovn_s32(w.raw), pair, 0),
                                vshrn_n_s32(w.raw, 16), pair, 1));
#else
    const auto high = [](Words words) HWY_ATTR { return hn::ShiftRight<16>(words); };
    return sums + (high(hn::ShiftLeft<16>(x)) * high(hn::ShiftLeft<16>(w))) + (high(x) * high(w));
#endif
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

/// VNNI. It is in assembly, so that the code around it needs no target of its own.
struct NativePairs {
  static HWY_INLINE Words add(Words sums, Words x, Words w) {
    auto total = sums.raw;
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(x.raw), "x"(w.raw));
#else
    asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(x.raw), "v"(w.raw));
#endif
    return Words{total};
  }
};

template <typename Action>
HWY_INLINE void with_best_pairs(const Action& action) {
  usable_dot_products() != DotProducts::None ? action(NativePairs()) : action(PlainPairs());
}

#else

template <typename Action>
HWY_INLINE void with_best_pairs(const Action& action) {
  action(PlainPairs());
}

#endif

/// As `add_outer_product`, for words of two int16, which lie in arrays of floats.
template <typename Pairs, int kRows, int kVectors>
HWY_INLINE void add_pairs(Words (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                          int64_t at, const float* panel_row) {
  Words columns[kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v)
    columns[v] = hn::BitCast(kWords, load(panel_row + (v * kLanes)));
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Words input = hn::BitCast(kWords, splat(rows[r][at]));
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[r][v] = pinned(Pairs::add(sums[r][v], input, columns[v]));
  }
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
