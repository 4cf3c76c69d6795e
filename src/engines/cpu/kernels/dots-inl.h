// Dot products of four uint8 by four int8 in each lane, by the best means that a processor has.
// Highway includes this once for each instruction set.
#if defined(TAPER_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_DOTS_INL_H
#undef TAPER_DOTS_INL_H
#else
#define TAPER_DOTS_INL_H
#endif

#include "engines/cpu/kernels/int8-inl.h"
#include "engines/cpu/kernels/wasm_host.h"
#include "engines/cpu/machine.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

HWY_INLINE DotProducts usable_dot_products() {
  static const DotProducts present = dot_products(HWY_TARGET);
  return std::min(present, most_dot_products.load(std::memory_order_relaxed));
}

/// Whether nearly all processors of this target have dot products, or the target is rare itself.
inline constexpr bool kIsRareWithoutDots = HWY_TARGET != HWY_AVX2;

// A method sums unsigned inputs times signed weights in `kParts` parts, each of which takes
// `inputs` and `weights` of the words. It subtracts `kInputOffset` from each input.

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) || HWY_ARCH_WASM

inline constexpr hn::Repartition<int16_t, Floats> kShorts;
inline constexpr hn::Repartition<uint16_t, Floats> kUnsignedShorts;

/// Adds the halves of words, each by itself.
HWY_INLINE Words add_halves(Words a, Words b) {
  return hn::BitCast(kWords, hn::BitCast(kShorts, a) + hn::BitCast(kShorts, b));
}

/// For each word, the dot product of its two int16.
HWY_INLINE Words pair_products(Words x, Words w) {
#if HWY_ARCH_WASM
  return Words{wasm_i32x4_dot_i16x8(x.raw, w.raw)};
#else
  return Words{TAPER_X86(madd_epi16)(x.raw, w.raw)};
#endif
}

HWY_INLINE Words sum_of_halves(Words words) {
  return pair_products(words, hn::Set(kWords, 0x00010001));
}

/// Widens the even bytes and then the odd ones to 16 bits.
struct Widening {
  static constexpr int kParts = 2;
  static constexpr int kInputOffset = 0;

  static HWY_INLINE Words inputs(Words words, int part) {
    return part == 0 ? words & hn::Set(kWords, 0x00FF00FF)
                     : hn::BitCast(kWords, hn::ShiftRight<8>(hn::BitCast(kUnsignedShorts, words)));
  }
  static HWY_INLINE Words weights(Words words, int part) {
    const auto halves = hn::BitCast(kShorts, words);
    return hn::BitCast(kWords, hn::ShiftRight<8>(part == 0 ? hn::ShiftLeft<8>(halves) : halves));
  }
  static HWY_INLINE Words add(Words sums, Words x, Words w) { return sums + pair_products(x, w); }
};

#else

/// One byte at a time, in 32 bits.
struct Widening {
  static constexpr int kParts = 4;
  static constexpr int kInputOffset = 0;

  static HWY_INLINE Words inputs(Words words, int part) {
    return hn::ShiftRightSame(words, 8 * part) & hn::Set(kWords, 0xFF);
  }
  static HWY_INLINE Words weights(Words words, int part) {
    return hn::ShiftRight<24>(hn::ShiftLeftSame(words, 24 - (8 * part)));
  }
  static HWY_INLINE Words add(Words sums, Words x, Words w) { return sums + (x * w); }
};

#endif

struct WideningDots : Widening {
  static HWY_INLINE Words add_nibbles(Words sums, Words x0, Words w0, Words x1, Words w1) {
    for (int part = 0; part < kParts; ++part)
      sums =
          add(add(sums, inputs(x0, part), weights(w0, part)), inputs(x1, part), weights(w1, part));
    return sums;
  }
};

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) || TAPER_RELAXED_SIMD

/// `maddubs`: for each half of a word, its two unsigned bytes times two signed ones, saturated.
/// In WebAssembly that holds only for `ByteProducts::Unsigned`.
HWY_INLINE Words byte_products(Words unsigned_bytes, Words signed_bytes) {
#if HWY_ARCH_WASM
  return Words{wasm_i16x8_relaxed_dot_i8x16_i7x16(signed_bytes.raw, unsigned_bytes.raw)};
#else
  return Words{TAPER_X86(maddubs_epi16)(unsigned_bytes.raw, signed_bytes.raw)};
#endif
}

/// It may saturate on the words that `are_large`.
struct QuickDots {
  static constexpr int kParts = 1;

  static HWY_INLINE Words inputs(Words words, int /*part*/) { return words; }
  static HWY_INLINE Words weights(Words words, int /*part*/) { return words; }
  static HWY_INLINE Words add(Words sums, Words x, Words w) {
    return sums + sum_of_halves(byte_products(x, w));
  }
  /// Inputs that sum to at most 256, times weights from -128 to 127, fit.
  static HWY_INLINE auto are_large(Words inputs) {
    const auto pairs =
        hn::BitCast(kUnsignedShorts, byte_products(inputs, hn::Set(kWords, 0x01010101)));
    return hn::BitCast(kWords, hn::SaturatedSub(pairs, hn::Set(kUnsignedShorts, 256))) !=
           hn::Zero(kWords);
  }
};

struct PlainDots : WideningDots {
  using Quick = QuickDots;

  /// Four products with 4-bit weights fit in 16 bits.
  static HWY_INLINE Words add_nibbles(Words sums, Words x0, Words w0, Words x1, Words w1) {
    return sums + sum_of_halves(add_halves(byte_products(x0, w0), byte_products(x1, w1)));
  }
};

#else

using PlainDots = WideningDots;

#endif

#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64 || TAPER_RELAXED_SIMD

#if HWY_ARCH_ARM_A64
// The number of each vector register, by its name.
asm(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    ".set .Lv\\n, \\n\n"
    ".endr");

/// A dot product by its opcode, since the assembler takes no instruction beyond the file's target.
template <uint32_t kOpcode>
HWY_INLINE Words add_encoded(Words sums, Words x, Words w) {
  auto total = sums.raw;
  asm(".inst %c3 | .L%0 | (.L%1 << 5) | (.L%2 << 16)"
      : "+w"(total)
      : "w"(x.raw), "w"(w.raw), "i"(kOpcode));
  return Words{total};
}
#endif

/// VNNI, or Arm's dot product, which takes signed inputs, also through WebAssembly. They are in
/// assembly, so that the code around them needs no target of its own.
struct NativeDots {
  static constexpr int kParts = 1;
  static constexpr int kInputOffset = HWY_ARCH_X86 ? 0 : 128;

  static HWY_INLINE Words inputs(Words words, int /*part*/) {
    return kInputOffset == 0 ? words : words ^ hn::Set(kWords, static_cast<int32_t>(0x80808080));
  }
  static HWY_INLINE Words weights(Words words, int /*part*/) { return words; }
  static HWY_INLINE Words add(Words sums, Words x, Words w) {
#if HWY_ARCH_ARM_A64
    return add_encoded<0x4E809400>(sums, x, w);  // sdot
#elif HWY_ARCH_WASM
    return Words{wasm_i32x4_relaxed_dot_i8x16_i7x16_add(x.raw, w.raw, sums.raw)};
#else
    auto total = sums.raw;
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(x.raw), "x"(w.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(x.raw), "v"(w.raw));
#endif
    return Words{total};
#endif
  }
  static HWY_INLINE Words add_nibbles(Words sums, Words x0, Words w0, Words x1, Words w1) {
    return add(add(sums, inputs(x0, 0), w0), inputs(x1, 0), w1);
  }
};

#if HWY_ARCH_ARM_A64
/// i8mm, which takes unsigned inputs.
struct MatrixDots {
  static constexpr int kParts = 1;
  static constexpr int kInputOffset = 0;

  static HWY_INLINE Words inputs(Words words, int /*part*/) { return words; }
  static HWY_INLINE Words weights(Words words, int /*part*/) { return words; }
  static HWY_INLINE Words add(Words sums, Words x, Words w) {
    return add_encoded<0x4E809C00>(sums, x, w);  // usdot
  }
  static HWY_INLINE Words add_nibbles(Words sums, Words x0, Words w0, Words x1, Words w1) {
    return add(add(sums, x0, w0), x1, w1);
  }
  /// Two rows of eight inputs times two columns of eight weights. The sums are row by row.
  static HWY_INLINE Words add_matrices(Words sums, Words x, Words w) {
    return add_encoded<0x4E80AC00>(sums, x, w);  // usmmla
  }
};
#endif

template <typename Action>
HWY_INLINE void with_best_dots(const Action& action) {
#if HWY_ARCH_ARM_A64
  if (usable_dot_products() == DotProducts::OfMatrices) return action(MatrixDots());
#endif
  if (usable_dot_products() != DotProducts::None) return action(NativeDots());
#if HWY_ARCH_WASM
  static const ByteProducts products = wasm_host().byte_products;
  if (products != ByteProducts::Unsigned) return action(WideningDots());
#endif
  action(PlainDots());
}

#else

template <typename Action>
HWY_INLINE void with_best_dots(const Action& action) {
  action(PlainDots());
}

#endif

/// The low or the high half of each byte, less 8.
HWY_INLINE Words signed_nibbles(Words words, bool high) {
  const Words fields = (high ? hn::ShiftRight<4>(words) : words) & hn::Set(kWords, 0x0F0F0F0F);
#if HWY_TARGET == HWY_SCALAR
  return hn::BitCast(kWords,
                     hn::BitCast(kUnsignedWords, fields) + hn::Set(kUnsignedWords, 0x78787878)) ^
         hn::Set(kWords, static_cast<int32_t>(0x80808080));
#else
  const hn::Repartition<int8_t, Floats> bytes;
  return hn::BitCast(kWords, hn::BitCast(bytes, fields) - hn::Set(bytes, 8));
#endif
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
