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

#elif HWY_ARCH_ARM_A64

HWY_INLINE Words nearest(V x) { return hn::NearestInt(x); }

HWY_INLINE Words as_int8(const Words (&whole)[4]) {
  const auto halves = [&](int v) {
    return vmovn_high_s32(vmovn_s32(whole[v].raw), whole[v + 1].raw);
  };
  return Words(vreinterpretq_s32_s8(vmovn_high_s16(vmovn_s16(halves(0)), halves(2))));
}

#elif HWY_ARCH_WASM

/// A conversion would spend several instructions on floats that are out of range.
HWY_INLINE Words nearest(V x) {
  return hn::BitCast(kWords, x + splat(kRoundingShift)) -
         hn::BitCast(kWords, splat(kRoundingShift));
}

HWY_INLINE Words as_int8(const Words (&whole)[4]) {
  return Words{wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(whole[0].raw, whole[1].raw),
                                       wasm_i16x8_narrow_i32x4(whole[2].raw, whole[3].raw))};
}

#endif

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) || TAPER_RELAXED_SIMD

/// Each word has two sums of 16 bits.
struct Int16Sums {
  static constexpr bool kIsHalved = true;
  static constexpr int kWeightOffset = kDynamicWeightOffset;

  static HWY_INLINE Words add(Words sums, Words x, Words w) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // GCC would otherwise move the sums from register to register, and spill some.
    auto total = sums.raw;
    decltype(total) products;
    asm volatile("vpmaddubsw %2, %3, %1\n\tvpaddw %1, %0, %0"
                 : "+v"(total), "=&v"(products)
                 : "v"(x.raw), "v"(w.raw));
    return Words{total};
#else
    return add_halves(sums, byte_products(w, x));
#endif
  }
  static HWY_INLINE Words whole(Words sums) { return sum_of_halves(sums); }
};

#endif

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64 || TAPER_RELAXED_SIMD

struct Int32Sums {
  static constexpr bool kIsHalved = false;
  /// What the weights have when they are multiplied. Those of a WebAssembly module are packed for
  /// x86, and lose their offset as they are loaded.
  static constexpr int kWeightOffset = HWY_ARCH_X86 ? kDynamicWeightOffset : 0;

  static HWY_INLINE Words add(Words sums, Words x, Words w) {
    return NativeDots::add(sums, HWY_ARCH_WASM ? NativeDots::inputs(w, 0) : w, x);
  }
  static HWY_INLINE Words whole(Words sums) { return sums; }
};

#endif

/// Does nothing where `Machine::int8_sums` is `None`.
template <typename Action>
HWY_INLINE void with_byte_sums([[maybe_unused]] const Action& action) {
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || TAPER_RELAXED_SIMD
  usable_dot_products() != DotProducts::None ? action(Int32Sums()) : action(Int16Sums());
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_SSE4
  action(Int16Sums());
#elif HWY_ARCH_ARM_A64
  action(Int32Sums());
#endif
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
