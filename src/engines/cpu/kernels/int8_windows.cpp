// Depthwise convolution and max pooling of uint8 activations, a whole vector of channels at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/int8_windows.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Output pixels computed together. Each takes four registers for its sums.
constexpr int kRowsAtOnce = kTileRows * kPanelVectors / 4;

template <bool kIsWhole>
HWY_INLINE Words load_channels(const uint8_t* from, int64_t channels) {
  return kIsWhole ? load_words(from) : load_words(from, channels);
}

/// A dot product whose weights are zero but for one byte of each word multiplies that byte alone,
/// so nothing is widened or shuffled.
template <typename Dots, bool kIsWhole, int kRows>
HWY_NOINLINE void convolve_rows(const Int8Windows& op, const Tile& tile, int32_t first_row,
                                const int8_t* weights, int64_t taps, const Requantization& shared) {
  const Requantization to = shared;  // A copy that no store can alias.
  const Rounder rounder(to.range);
  const std::span runs(op.runs + tile.first_run, op.runs + tile.end_run);
  const int64_t channels = op.channels;
  const float* const offsets = to.offsets + (tile.region * to.region_stride);
  const uint8_t* rows[kRows];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = op.input + tile.input[first_row + r];

  for (int64_t slot = 0; slot < channels; slot += kVectorBytes) {
    const int64_t channel = block_start(slot / kVectorBytes, kVectorBytes, channels);
    Words sums[kRows][4];
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TAPER_UNROLL
      for (int k = 0; k < 4; ++k) sums[r][k] = hn::Zero(kWords);
    }
    for (const Run& tap : runs) {
      const Words all = load_words(weights + (slot * taps) + (tap.k * kVectorBytes));
      Words single[4];
      TAPER_UNROLL
      for (int k = 0; k < 4; ++k) {
        const Words mask = hn::Set(kWords, static_cast<int32_t>(0xFFU << (8 * k)));
        single[k] = Dots::weights(all & mask, k % Dots::kParts);
      }
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Words x = load_channels<kIsWhole>(rows[r] + (channel + tap.offset), channels);
        TAPER_UNROLL
        for (int k = 0; k < 4; ++k)
          sums[r][k] = Dots::add(sums[r][k], Dots::inputs(x, k % Dots::kParts), single[k]);
      }
    }
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      V scaled[4];
      TAPER_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int64_t at = slot + (k * kLanes);
        scaled[k] = hn::MulAdd(to_floats(sums[r][k]), load(to.gains + at), load(offsets + at));
      }
      store_bytes(rounder.interleaved(scaled), to.output + tile.output[first_row + r] + channel,
                  kIsWhole ? kVectorBytes : channels);
    }
  }
}

void convolve_all(const Int8Windows& op, const int8_t* weights, int64_t taps,
                  const Requantization& to) {
  with_best_dots([&]<typename Dots>(Dots) HWY_ATTR {
    for (const Tile& tile : op.tiles) {
      for (int32_t row = 0; row < tile.rows; row += kRowsAtOnce) {
        with_constant<kRowsAtOnce>(tile.rows - row, [&]<typename Rows>(Rows) HWY_ATTR {
          op.channels >= kVectorBytes
              ? convolve_rows<Dots, true, Rows::value>(op, tile, row, weights, taps, to)
              : convolve_rows<Dots, false, Rows::value>(op, tile, row, weights, taps, to);
        });
      }
    }
  });
}

void pool_all(const Int8Windows& op, Uint8Range range, uint8_t* output) {
  constexpr hn::ScalableTag<uint8_t> kAll;
  constexpr int64_t kWidth = hn::MaxLanes(kAll);
  const auto low = static_cast<uint8_t>(range.zero_point + range.low);
  const auto high = static_cast<uint8_t>(range.zero_point + range.high);
  const int64_t channels = op.channels;
  for (const Tile& tile : op.tiles) {
    const std::span taps(op.runs + tile.first_run, op.runs + tile.end_run);
    for (int32_t r = 0; r < tile.rows; ++r) {
      const uint8_t* from = op.input + tile.input[r];
      uint8_t* to = output + tile.output[r];
      const auto pool = [&](auto lanes, int64_t channel) HWY_ATTR {
        auto largest = hn::Set(lanes, low);
        for (const Run& tap : taps)
          largest = hn::Max(largest, hn::LoadU(lanes, from + tap.offset + channel));
        hn::StoreU(hn::Min(largest, hn::Set(lanes, high)), lanes, to + channel);
      };
      int64_t channel = 0;
      for (; channel + kWidth <= channels; channel += kWidth) pool(kAll, channel);
      for (; channel + kLanes <= channels; channel += kLanes) pool(kBytes, channel);
      for (; channel < channels; ++channel) pool(hn::CappedTag<uint8_t, 1>(), channel);
    }
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(convolve_all);
HWY_EXPORT(pool_all);

void convolve_depthwise(const Int8Windows& op, const int8_t* weights, int64_t taps,
                        const Requantization& to) {
  HWY_DYNAMIC_DISPATCH(convolve_all)(op, weights, taps, to);
}

void max_pool_uint8(const Int8Windows& op, Uint8Range range, uint8_t* output) {
  HWY_DYNAMIC_DISPATCH(pool_all)(op, range, output);
}

}  // namespace taper::cpu
#endif
