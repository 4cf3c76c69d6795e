// How `dynamic_int8_kernel` sums products of bytes on each processor.
// Highway includes this once for each instruction set.
#if defined(TAPER_BYTE_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_BYTE_SUMS_INL_H
#undef TAPER_BYTE_SUMS_INL_H
#else
#define TAPER_BYTE_SUMS_INL_H
#endif

#include "engines/cpu/kernels/dots-inl.h"
#include "engines/cpu/kernels/dynamic_int8.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4

/// Highway's would spend three more instructions on floats that are out of range.
HWY_INLINE Words nearest(V x) { return Words{TAPER_X86(cvtps_epi32)(x.raw)}; }

/// The lanes of four vectors, in order.
HWY_INLINE Words as_int8(const Words (&whole)[4]) {
  return in_order(
      Words{TAPER_X86(packs_epi16)(TAPER_X86(packs_epi32)(whole[0].raw, whole[1].raw),
                                   TAPER_X86(packs_epi32)(whole[2].raw, whole[3].raw))});
}

/// Each word has two sums of 16 bits.
struct Int16Sums {
  static constexpr bool kIsHalved = true;

  static HWY_INLINE Words add(Words sums, Words x, Words w) {
#if HWY_TARGET <= HWY_AVX2
    // GCC would otherwise move the sums from register to register, and spill some.
    auto total = sums.raw;
    decltype(total) products;
    asm volatile("vpmaddubsw %2, %3, %1\n\tvpaddw %1, %0, %0"
                 : "+v"(total), "=&v"(products)
                 : "v"(x.raw), "v"(w.raw));
    return Words{total};
#else
    return Words{_mm_add_epi16(sums.raw, _mm_maddubs_epi16(w.raw, x.raw))};
#endif
  }
  static HWY_INLINE Words whole(Words sums) {
    return Words{TAPER_X86(madd_epi16)(sums.raw, TAPER_X86(set1_epi16)(1))};
  }
};

#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON

HWY_INLINE Words nearest(V x) { return hn::NearestInt(x); }

HWY_INLINE Words as_int8(const Words (&whole)[4]) {
  const auto halves = [&](int v) {
    return vmovn_high_s32(vmovn_s32(whole[v].raw), whole[v + 1].raw);
  };
  return Words(vreinterpretq_s32_s8(vmovn_high_s16(vmovn_s16(halves(0)), halves(2))));
}

#endif

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON)

struct Int32Sums {
  static constexpr bool kIsHalved = false;

  static HWY_INLINE Words add(Words sums, Words x, Words w) { return NativeDots::add(sums, w, x); }
  static HWY_INLINE Words whole(Words sums) { return sums; }
};

#endif

/// Does nothing where `Machine::int8_sums` is `None`.
template <typename Action>
HWY_INLINE void with_byte_sums([[maybe_unused]] const Action& action) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  usable_dot_products() != DotProducts::None ? action(Int32Sums()) : action(Int16Sums());
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_SSE4
  action(Int16Sums());
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
  action(Int32Sums());
#endif
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
