// What the quantised kernels share: vectors of bytes, and the way from sums to memory.
// Highway includes this once for each instruction set.
#if defined(TAPER_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TAPER_BYTES_INL_H
#undef TAPER_BYTES_INL_H
#else
#define TAPER_BYTES_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cmath>

#include "engines/cpu/kernels/quantised.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<Floats> kWords;
inline constexpr hn::RebindToUnsigned<Floats> kUnsignedWords;
inline constexpr hn::Rebind<uint8_t, Floats> kBytes;
using Words = hn::Vec<decltype(kWords)>;

inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
inline constexpr int64_t kVectorBytes = kLanes * int64_t{sizeof(int32_t)};

HWY_INLINE V to_floats(Words words) { return hn::ConvertTo(kFloats, words); }

HWY_INLINE Words load_words(const std::byte* from) {
  return hn::LoadU(kWords, reinterpret_cast<const int32_t*>(from));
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

HWY_INLINE void store_low_bytes(Words words, uint8_t* to, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  _mm512_mask_cvtepi32_storeu_epi8(to, count >= kLanes ? 0xFFFF : (1 << count) - 1, words.raw);
#else
  const auto bytes = hn::U8FromU32(hn::BitCast(kUnsignedWords, words & hn::Set(kWords, 0xFF)));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bytes, kBytes, to);
  std::array<uint8_t, kLanes> lanes;
  hn::StoreU(bytes, kBytes, lanes.data());
  std::memcpy(to, lanes.data(), count);
#endif
}

/// Takes floats that are counted in steps of a rounding's scale.
struct Rounder {
  V low;
  V high;
  Words zero_point;

  /// It also limits them to a range in real units.
  HWY_INLINE Rounder(const Rounding& rounding, float lowest, float highest) {
    const auto [scale, zero] = rounding.affine;
    low = splat(std::clamp(lowest * (1 / scale), rounding.low - zero, rounding.high - zero));
    high = splat(std::clamp(highest * (1 / scale), rounding.low - zero, rounding.high - zero));
    zero_point = hn::Set(kWords, static_cast<int32_t>(std::isnan(zero) ? 0 : zero));
  }

  HWY_INLINE void round_and_store(V steps, uint8_t* to, int64_t count) const {
    // Adding 1.5 * 2^23 rounds to an integer, in the low bits.
    const V rounded = hn::Min(hn::Max(steps, low), high) + splat(0x1.8p23F);
    store_low_bytes(hn::BitCast(kWords, rounded) + zero_point, to, count);
  }
};

/// One group of terms in a panel of `kVectors` vectors.
template <int kVectors>
struct PanelGroup {
  static constexpr int64_t kWidth = kVectors * kLanes;
  const WeightFormat& format;
  const std::byte* start;

  HWY_INLINE PanelGroup(const WeightPanel& panel, int64_t index)
      : format(panel.format), start(panel.data + (index * panel.format.group_bytes() * kWidth)) {}

  HWY_INLINE V scales(int vector) const {
    if (!format.has_short_scales)
      return load(reinterpret_cast<const float*>(start) + (vector * kLanes));
    const auto halves = hn::LoadU(hn::Rebind<uint16_t, Floats>(),
                                  reinterpret_cast<const uint16_t*>(start) + (vector * kLanes));
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWords, halves)));
  }

  HWY_INLINE V zero_points(int vector) const {
    const auto* row = reinterpret_cast<const float*>(start + (format.scale_bytes() * kWidth));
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
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the end, where a pointer may not.
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(current) + kAhead + line));
  }
}

/// For each row of a tile, its sums with the dequantised weights of a panel.
struct alignas(64) Totals {
  float rows[kTileRows][kPanelWidth];
  /// Those of the rows' inputs.
  Affine affines[kTileRows];

  HWY_INLINE float* at(int64_t row, int64_t vector) { return &rows[row][vector * kLanes]; }
};

/// Finishes totals: (total - zero point * sum of weights) * scale + bias, and then the epilogue.
class Courier {
 public:
  HWY_INLINE explicit Courier(const Delivery& to)
      : to_(to),
        finisher_(to.epilogue, to.residual),
        rounder_(to.rounding != nullptr ? *to.rounding : Rounding{{1, 0}}, to.epilogue->low,
                 to.epilogue->high),
        unit_(to.rounding != nullptr ? 1 / to.rounding->affine.scale : 1) {}

  /// The totals are of `columns`, counted from the delivery's first. `weight_sums` may be null.
  HWY_NOINLINE void deliver(Totals& totals, const Tile& tile, const float* weight_sums,
                            Interval columns) const {
    std::byte* const output = to_.output;
    if (to_.rounding != nullptr) {
      const Rounder rounder = rounder_;  // A copy that no store can alias.
      return each_vector(
          totals, tile, weight_sums, columns, [&](V x, int64_t at, int64_t count) HWY_ATTR {
            rounder.round_and_store(x, reinterpret_cast<uint8_t*>(output) + at, count);
          });
    }
    const Finisher finisher = finisher_;
    auto* const floats = reinterpret_cast<float*>(output);
    each_vector(totals, tile, weight_sums, columns, [&](V x, int64_t at, int64_t count) HWY_ATTR {
      finisher.finish_and_store(x, floats, at, count);
    });
    if (!finisher.has_second_pass()) return;
    std::array<int32_t, kTileRows> starts = tile.output;
    for (int32_t& start : starts) start += static_cast<int32_t>(columns.begin);
    finisher.second_pass(floats, std::span(starts).first(tile.rows), columns.size());
  }

 private:
  template <typename Store>
  HWY_INLINE void each_vector(Totals& totals, const Tile& tile, const float* weight_sums,
                              Interval columns, const Store& store_at) const {
    const int32_t rows = tile.rows;
    const std::array<int32_t, kTileRows> outputs = tile.output;
    const float unit = unit_;
    const float* const bias = to_.bias;
    float gains[kTileRows];
    float shifts[kTileRows];
    for (int32_t r = 0; r < rows; ++r) {
      gains[r] = totals.affines[r].scale * unit;
      shifts[r] = -totals.affines[r].zero_point * gains[r];
    }
    for_each_vector(columns.size(), [&](int64_t at, int64_t count) HWY_ATTR {
      const int64_t column = columns.begin + at;
      const V start = bias != nullptr ? load(bias + column, count) * splat(unit) : splat(0);
      const V sums = weight_sums != nullptr ? load(weight_sums + at) : splat(0);
      for (int32_t r = 0; r < rows; ++r) {
        const V offset = hn::MulAdd(sums, splat(shifts[r]), start);
        store_at(hn::MulAdd(load(&totals.rows[r][at]), splat(gains[r]), offset),
                 outputs[r] + column, count);
      }
    });
  }

  Delivery to_;
  Finisher finisher_;
  Rounder rounder_;
  float unit_;
};

/// Calls `action` with the number of vectors that hold so many columns of a panel.
template <typename Action>
HWY_INLINE void with_vectors(int64_t columns, const Action& action) {
  with_constant<kPanelVectors>((columns + kLanes - 1) / kLanes, action);
}

}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
