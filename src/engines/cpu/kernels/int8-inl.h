// What the quantized kernels share: vectors of uint8, and the epilogues that store accumulators.
// Highway includes this once for each instruction set.
#if defined(TAPER_INT8_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_INT8_INL_H
#undef TAPER_INT8_INL_H
#else
#define TAPER_INT8_INL_H
#endif

#include <algorithm>
#include <bit>

#include "engines/cpu/kernels/halves-inl.h"
#include "engines/cpu/kernels/quantized.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

#undef TAPER_X86
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define TAPER_X86(name) _mm512_##name
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
#define TAPER_X86(name) _mm256_##name
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_SSE4
#define TAPER_X86(name) _mm_##name
#endif

inline constexpr hn::RebindToSigned<Floats> kWords;
inline constexpr hn::RebindToUnsigned<Floats> kUnsignedWords;
inline constexpr hn::Rebind<uint8_t, Floats> kBytes;
using Words = hn::Vec<decltype(kWords)>;

inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
inline constexpr int64_t kVectorBytes = kLanes * int64_t{sizeof(int32_t)};

HWY_INLINE V to_floats(Words words) { return hn::ConvertTo(kFloats, words); }

HWY_INLINE Words load_words(const void* from) {
  return hn::LoadU(kWords, static_cast<const int32_t*>(from));
}

/// Reads `count` bytes if that is less than a vector has floats.
HWY_INLINE V load_bytes(const uint8_t* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return to_floats(hn::PromoteTo(kWords, hn::LoadU(kBytes, from)));
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<uint8_t, kLanes> lanes{};
  std::memcpy(lanes.data(), from, count);
  const auto bytes = hn::LoadU(kBytes, lanes.data());
#else
  const auto bytes = hn::MaskedLoad(hn::FirstN(kBytes, count), kBytes, from);
#endif
  return to_floats(hn::PromoteTo(kWords, bytes));
}

/// The first `count` bytes of a vector, whose others are zero.
HWY_INLINE Words load_words(const uint8_t* from, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Words{_mm512_maskz_loadu_epi8(_bzhi_u64(~uint64_t{0}, count), from)};
#else
  std::array<std::byte, kVectorBytes> bytes{};
  std::memcpy(bytes.data(), from, count);
  return load_words(bytes.data());
#endif
}

/// Stores the first `count` bytes of a vector.
HWY_INLINE void store_bytes(Words words, uint8_t* to, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  _mm512_mask_storeu_epi8(to, _bzhi_u64(~uint64_t{0}, count), words.raw);
#else
#if HWY_TARGET != HWY_SCALAR
  const hn::Repartition<uint8_t, Floats> all_bytes;
  if (count == kVectorBytes) return hn::StoreU(hn::BitCast(all_bytes, words), all_bytes, to);
#endif
  std::array<int32_t, kLanes> lanes;
  hn::StoreU(words, kWords, lanes.data());
  // Copies of a constant size are single moves.
  if (count == kVectorBytes / 2) {
    std::memcpy(to, lanes.data(), kVectorBytes / 2);
  } else if (count == kLanes) {
    std::memcpy(to, lanes.data(), kLanes);
  } else {
    std::memcpy(to, lanes.data(), count);
  }
#endif
}

/// Adding it to a float below 2^22 rounds that to an integer, in the low bits.
inline constexpr float kRoundingShift = 0x1.8p23F;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
/// Puts the words that x86 packs from four vectors, 16 bytes at a time, in the order of those.
HWY_INLINE Words in_order(Words packed) {
  alignas(64) static constexpr std::array<int32_t, kLanes> kOrder = [] {
    std::array<int32_t, kLanes> order{};
    for (int k = 0; k < kLanes; ++k) order[k] = (k % (kLanes / 4) * 4) + (k / (kLanes / 4));
    return order;
  }();
  return hn::TableLookupLanes(packed, hn::SetTableIndices(kWords, kOrder.data()));
}
#endif

/// Rounds floats that are already divided by the scale, adds the zero point, and stores uint8.
class Rounder {
 public:
  HWY_INLINE explicit Rounder(const Uint8Range& range)
      : range_(range),
        low_(splat(static_cast<float>(range.low))),
        high_(splat(static_cast<float>(range.high))) {}

  HWY_INLINE V rounded(V scaled) const { return shifted(scaled) - splat(kRoundingShift); }

  /// Stores the first `count` lanes of some vectors, one vector after another.
  template <int kVectors>
  HWY_INLINE void store_row(const V (&scaled)[kVectors], uint8_t* to, int64_t count) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    store_bytes(in_order(packed(scaled)), to, count);
#else
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto bytes = hn::U8FromU32(hn::BitCast(kUnsignedWords, low_bytes(scaled[v])));
      const int64_t rest = count - (v * kLanes);
      std::array<uint8_t, kLanes> lanes;
      hn::StoreU(bytes, kBytes, rest >= kLanes ? to + (v * kLanes) : lanes.data());
      if (rest > 0 && rest < kLanes) std::memcpy(to + (v * kLanes), lanes.data(), rest);
    }
#endif
  }

  /// Each word has a lane of each vector.
  HWY_INLINE Words interleaved(const V (&scaled)[4]) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    alignas(16) static constexpr int32_t kOrder[] = {0x0C080400, 0x0D090501, 0x0E0A0602,
                                                     0x0F0B0703};
    return hn::TableLookupBytes(packed(scaled), hn::LoadDup128(kWords, kOrder));
#else
    return low_bytes(scaled[0]) | hn::ShiftLeft<8>(low_bytes(scaled[1])) |
           hn::ShiftLeft<16>(low_bytes(scaled[2])) | hn::ShiftLeft<24>(low_bytes(scaled[3]));
#endif
  }

 private:
  HWY_INLINE V shifted(V scaled) const {
    return hn::Min(hn::Max(scaled, low_), high_) + splat(kRoundingShift);
  }

  HWY_INLINE Words low_bytes(V scaled) const {
    return (hn::BitCast(kWords, shifted(scaled)) + hn::Set(kWords, range_.zero_point)) &
           hn::Set(kWords, 0xFF);
  }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  /// Each 16 bytes have four lanes of each vector in turn. Packing saturates, so the low limit can
  /// wait until there is one vector left.
  template <int kVectors>
  HWY_INLINE Words packed(const V (&scaled)[kVectors]) const {
    const auto whole = [&](int v) HWY_ATTR {
      return TAPER_X86(cvtps_epi32)(hn::Min(scaled[std::min(v, kVectors - 1)], high_).raw);
    };
    const auto pair = [&](int v) HWY_ATTR {
      return TAPER_X86(adds_epi16)(TAPER_X86(packs_epi32)(whole(v), whole(v + 1)),
                                   TAPER_X86(set1_epi16)(static_cast<int16_t>(range_.zero_point)));
    };
    const auto bytes = TAPER_X86(packus_epi16)(pair(0), pair(kVectors > 2 ? 2 : 0));
    return Words{TAPER_X86(max_epu8)(
        bytes, TAPER_X86(set1_epi8)(static_cast<char>(range_.zero_point + range_.low)))};
  }
#endif

  Uint8Range range_;
  V low_;
  V high_;
};

/// From a row of float32 or bfloat16.
HWY_INLINE V load_scales(const std::byte* row, int64_t scale_bytes, int vector) {
  if (scale_bytes == sizeof(float))
    return load(reinterpret_cast<const float*>(row) + (vector * kLanes));
  return load_as<DType::BFloat16>(row, vector * kLanes);
}

/// One quantization group along K, in a panel of `kVectors` vectors.
template <int kVectors>
struct PanelGroup {
  static constexpr int64_t kWidth = kVectors * kLanes;
  const WeightFormat& format;
  const std::byte* start;

  HWY_INLINE PanelGroup(const WeightPanel& panel, int64_t index)
      : format(panel.format), start(panel.data + (index * panel.format.group_bytes() * kWidth)) {}

  HWY_INLINE V scales(int vector) const { return load_scales(start, format.scale_bytes, vector); }

  HWY_INLINE V zero_points(int vector) const {
    const auto* row = reinterpret_cast<const float*>(start + (format.scale_bytes * kWidth));
    return format.has_zero_points ? load(row + (vector * kLanes)) : splat(0);
  }

  HWY_INLINE const std::byte* words() const { return start + (format.header_bytes() * kWidth); }
};

/// Hardware prefetching stops at each page, and few rows leave no work to hide that behind.
template <int kVectors>
HWY_INLINE void prefetch_words(const std::byte* current) {
  constexpr uintptr_t kAhead = 2048;
  TAPER_UNROLL
  for (uintptr_t line = 0; line < kVectors * kVectorBytes; line += 64) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(current) + kAhead + line;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end, where a pointer may not.
    __builtin_prefetch(reinterpret_cast<const void*>(address));
  }
}

/// For each row of a tile, its sums with the dequantized weights of a panel.
struct alignas(64) Accumulators {
  float rows[kTileRows][kPanelWidth];
  /// The scale and zero point of each row's input.
  QuantParams input_params[kTileRows];

  HWY_INLINE float* at(int64_t row, int64_t vector) { return &rows[row][vector * kLanes]; }
};

/// Stores (accumulator - zero point * sum of weights) * scale + bias, after the epilogue.
/// `weight_sums` may be null.
HWY_NOINLINE inline void store_floats(Accumulators& acc, const Tile& tile, const float* weight_sums,
                                      int64_t columns, const FloatOutput& to) {
  const Finisher finisher(to.epilogue, to.residual);
  float* const output = to.output;
  for_each_vector(columns, [&](int64_t at, int64_t count) HWY_ATTR {
    const V bias = to.bias != nullptr ? load(to.bias + at, count) : splat(0);
    const V sums = weight_sums != nullptr ? load(weight_sums + at) : splat(0);
    for (int32_t r = 0; r < tile.rows; ++r) {
      const auto [scale, zero_point] = acc.input_params[r];
      const V unscaled = hn::NegMulAdd(sums, splat(zero_point), load(&acc.rows[r][at]));
      finisher.finish_and_store(hn::MulAdd(unscaled, splat(scale), bias), output,
                                tile.output[r] + at, count);
    }
  });
  if (finisher.has_late_epilogue())
    finisher.late_epilogue(output, std::span(tile.output).first(tile.rows), columns);
}

/// Calls `action` with a constant of at least `rows`. A kernel repeats its last row up to that, and
/// so needs code for fewer heights. `kIsRare` is for processors that few people have.
template <bool kIsRare, typename Action>
HWY_INLINE void with_height(int64_t rows, const Action& action) {
  if (rows == 1) return action(std::integral_constant<int, 1>());
  if (rows <= 3) return action(std::integral_constant<int, 3>());
  if constexpr (!kIsRare && kTileRows > 5) {
    if (rows < kTileRows) return action(std::integral_constant<int, kTileRows - 1>());
  }
  action(std::integral_constant<int, kTileRows>());
}

/// Calls `action` with the number of vectors that hold so many columns of a panel.
template <typename Action>
HWY_INLINE void with_vectors(int64_t columns, const Action& action) {
  with_constant<kPanelVectors>((columns + kLanes - 1) / kLanes, action);
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
