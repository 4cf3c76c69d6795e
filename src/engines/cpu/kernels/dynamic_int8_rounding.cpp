// Rounds inputs for the dynamic int8 microkernel.
#include <cmath>

#include "engines/cpu/kernels/dynamic_int8.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/dynamic_int8_rounding.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/byte_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || (HWY_ARCH_WASM && !TAPER_RELAXED_SIMD)

void round_tiles_to_int8(const RowBlock& /*block*/) {}

#else

/// Sizes start here. That covers the squares that underflow, and keeps a scale above zero.
constexpr float kLeastSize = 0x1p-50F;

/// Gives [low, low, high, high]: the sums of the lanes that go into each half of a word.
template <typename D>
HWY_INLINE auto sums_of_halves(D tag, hn::Vec<D> lanes) {
  const auto block = sum_of_blocks(tag, lanes);
  return block + hn::Shuffle2301(block);
}

/// What `input_limit` bounds in a group. It is not finite if an element or its square is not.
template <typename Sums>
HWY_INLINE float size_of(const float* x, int64_t length) {
  if constexpr (Sums::kIsHalved) {
    V energy = splat(kLeastSize * kLeastSize);
    for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
      const V value = load(x + at, count);
      energy = hn::MulAdd(value, value, energy);
    });
    // Magnitudes are in the order of their bits, in which a NaN comes last.
    const hn::Full128<uint32_t> bits;
    const auto halves = hn::BitCast(bits, sums_of_halves(kFloats, energy));
    const auto larger = hn::Max(halves, hn::Shuffle1032(halves));
    return hn::GetLane(hn::Sqrt(hn::BitCast(hn::Full128<float>(), larger)));
  } else {
    Words largest = hn::BitCast(kWords, splat(kLeastSize));
    for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
      largest = hn::Max(largest, hn::BitCast(kWords, hn::Abs(load(x + at, count))));
    });
    return hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kWords, largest)));
  }
}

/// The scale of a group whose size is no finite float.
template <typename Sums>
HWY_NOINLINE float extreme_scale(const float* x, int64_t length, float limit) {
  constexpr float kShrink = 0x1p-70F;
  std::array<float, kLongestDynamicGroup> shrunk{};
  std::transform(x, x + length, shrunk.begin(), [](float value) { return value * kShrink; });
  const float scale = size_of<Sums>(shrunk.data(), length) / limit / kShrink;
  return std::isfinite(scale) ? scale : NAN;
}

/// The word that takes the weights' offset out of their sums with these integers.
template <typename Sums>
HWY_INLINE uint32_t starting_word(Words sums) {
  constexpr auto kFactor = static_cast<uint32_t>(-Sums::kWeightOffset);
  if constexpr (Sums::kIsHalved) {
    const auto halves = sums_of_halves(kWords, sums);
    const auto low = static_cast<uint32_t>(hn::GetLane(halves));
    const auto high = static_cast<uint32_t>(hn::GetLane(hn::Shuffle1032(halves)));
    return ((low * kFactor) & 0xFFFF) | ((high * kFactor) << 16);
  } else {
    return static_cast<uint32_t>(hn::GetLane(hn::SumOfLanes(kWords, sums))) * kFactor;
  }
}

/// Writes a group whose scale is in place already. `rest`, unless null, gets what rounding lost.
template <typename Sums>
HWY_INLINE void round_group(const float* x, int64_t length, int64_t padded, float* group,
                            float* rest) {
  const V scale = splat(group[0]);
  const V factor = splat(1 / group[0]);
  auto* const bytes = reinterpret_cast<uint8_t*>(group + kDynamicHeaderWords);
  Words sums = hn::Zero(kWords);
  for (int64_t at = 0; at < padded; at += 4 * kLanes) {
    Words whole[4];
    TAPER_UNROLL
    for (int v = 0; v < 4; ++v) {
      const int64_t first = at + (v * kLanes);
      const V value = first < length ? load(x + first, length - first) : splat(0);
      whole[v] = nearest(value * factor);
      sums = sums + whole[v];
      if (rest != nullptr) store(hn::NegMulAdd(to_floats(whole[v]), scale, value), rest + first);
    }
    store_bytes(as_int8(whole), bytes + at, std::min(padded - at, kVectorBytes));
  }
  const uint32_t start = starting_word<Sums>(sums);
  std::memcpy(group + 1, &start, sizeof(start));
}

/// One group of each row of a tile. The rows go together, which hides the latencies of their sums
/// and roots. `kLength` is the group's if it is known, and else 0.
template <typename Sums, int64_t kLength>
HWY_NOINLINE void round_tile(const RowBlock& block, const Tile& tile, Interval range,
                             int64_t first_word) {
  const int64_t padded = kLength > 0 ? kLength : block.format.group_size;
  const int64_t parts = block.format.input_parts;
  const float limit = block.format.input_limit;
  const float unit = 1 / limit;
  const int32_t rows = tile.rows;
  float rests[kTileRows][kLongestDynamicGroup];
  for (int64_t first = range.begin; first < range.end; first += padded) {
    const int64_t length = kLength > 0 ? kLength : std::min(padded, range.end - first);
    for (int64_t part = 0; part < parts; ++part, first_word += kDynamicHeaderWords + (padded / 4)) {
      const float* const input = block.input + first;
      const int64_t word = first_word - block.prepared_start;
      float* const prepared = block.prepared;
      const auto source = [&](int32_t r) { return part == 0 ? input + tile.input[r] : rests[r]; };
      for (int32_t r = 0; r < rows; ++r) {
        const float size = size_of<Sums>(source(r), length);
        prepared[tile.output[r] + word] = HWY_LIKELY(size < kInfinity)
                                              ? size * unit
                                              : extreme_scale<Sums>(source(r), length, limit);
      }
      for (int32_t r = 0; r < rows; ++r) {
        float* const group = prepared + (tile.output[r] + word);
        part + 1 < parts ? round_group<Sums>(source(r), length, padded, group, rests[r])
                         : round_group<Sums>(source(r), length, padded, group, nullptr);
      }
    }
  }
}

/// Groups of the `kCommon` length take quicker code.
template <typename Sums, int64_t kCommon>
void round_block(const RowBlock& block) {
  const WeightFormat& format = block.format;
  const int64_t whole = format.group_size == kCommon ? block.length / kCommon : 0;
  const int64_t words = input_words_of_group(format);
  for (const Tile& tile : block.tiles) {
    int64_t done = 0;
    if (const int64_t each = whole / kTileRows; tile.rows == 1 && each > 0) {
      // The parts of a lone row stand in for the rows of a tile.
      Tile parts = tile;
      parts.rows = kTileRows;
      for (int32_t r = 0; r < kTileRows; ++r) {
        parts.input[r] = static_cast<int32_t>(tile.input[0] + (r * each * kCommon));
        parts.output[r] = static_cast<int32_t>(tile.output[0] + (r * each * words));
      }
      round_tile<Sums, kCommon>(block, parts, {0, each * kCommon}, 0);
      done = each * kTileRows;
    }
    if (done < whole)
      round_tile<Sums, kCommon>(block, tile, {done * kCommon, whole * kCommon}, done * words);
    if (whole * kCommon < block.length)
      round_tile<Sums, 0>(block, tile, {whole * kCommon, block.length}, whole * words);
  }
}

void round_tiles_to_int8(const RowBlock& block) {
  with_byte_sums([&]<typename Sums>(Sums) HWY_ATTR {
    constexpr int64_t kLongest = Sums::kIsHalved ? 2 * kInt16SumGroup : kLongestDynamicGroup;
    block.format.group_size == kLongest ? round_block<Sums, kLongest>(block)
                                        : round_block<Sums, kInt16SumGroup>(block);
  });
}

#endif

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(round_tiles_to_int8);

void round_rows_to_int8(const RowBlock& rows) { HWY_DYNAMIC_DISPATCH(round_tiles_to_int8)(rows); }

}  // namespace taper::cpu
#endif
