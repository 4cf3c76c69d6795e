// Depthwise convolution and max pooling of bytes. Floats hold their sums exactly.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/byte_windows.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// `kVectors` vectors of channels, the last of which has `tail` lanes, for each of a tile's pixels.
template <bool kIsMax, int kRows, int kVectors>
HWY_INLINE void sweep_channels(const ByteSweep& sweep, const Tile& tile, int64_t channel,
                               int64_t tail, Totals& totals, float* weight_sums) {
  const int64_t tap_stride = (sweep.channels + kLanes - 1) / kLanes * kLanes;
  const uint8_t* rows[kRows];
  V sums[kRows][kVectors];
  V all_weights[kVectors];
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = sweep.input + channel + tile.input[r];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    all_weights[v] = splat(kIsMax ? 1 : 0);
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r][v] = splat(kIsMax ? -kInfinity : 0);
  }

  for (const Run& tap : std::span(sweep.runs + tile.first_run, sweep.runs + tile.end_run)) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      V weight = splat(0);
      if constexpr (!kIsMax) {
        const int8_t* stored = sweep.weights + (tap.k * tap_stride) + channel + (v * kLanes);
        weight = to_floats(hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<int8_t, Floats>(), stored)));
        all_weights[v] = all_weights[v] + weight;
      }
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const V x =
            load_bytes(rows[r] + tap.offset + (v * kLanes), v == kVectors - 1 ? tail : kLanes);
        sums[r][v] = kIsMax ? hn::Max(sums[r][v], x) : hn::MulAdd(x, weight, sums[r][v]);
      }
    }
  }

  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const V scales = kIsMax ? splat(1) : load(sweep.scales + channel + (v * kLanes));
    store(all_weights[v] * scales, weight_sums + (v * kLanes));
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) store(sums[r][v] * scales, totals.at(r, v));
  }
}

template <bool kIsMax, int kRows>
HWY_NOINLINE void sweep_tile(const ByteSweep& sweep, const Tile& tile, const Courier& courier,
                             Totals& totals) {
  alignas(64) float weight_sums[kPanelWidth];
  for (int64_t channel = 0; channel < sweep.channels;) {
    const int64_t whole = std::min<int64_t>((sweep.channels - channel) / kLanes, kPanelVectors);
    const Interval columns{channel, whole > 0 ? channel + (whole * kLanes) : sweep.channels};
    if (whole > 0) {
      with_constant<kPanelVectors>(whole, [&](auto vectors) HWY_ATTR {
        sweep_channels<kIsMax, kRows, decltype(vectors)::value>(sweep, tile, channel, kLanes,
                                                                totals, weight_sums);
      });
    } else {
      sweep_channels<kIsMax, kRows, 1>(sweep, tile, channel, columns.size(), totals, weight_sums);
    }
    courier.deliver(totals, tile, weight_sums, columns);
    channel = columns.end;
  }
}

void sweep_all_bytes(const ByteSweep& sweep) {
  const Courier courier(sweep.to);
  Totals totals;
  std::ranges::fill(totals.affines, sweep.affine);
  for (const Tile& tile : sweep.tiles) {
    with_constant<kTileRows>(tile.rows, [&](auto rows) HWY_ATTR {
      constexpr int kRows = decltype(rows)::value;
      sweep.weights == nullptr ? sweep_tile<true, kRows>(sweep, tile, courier, totals)
                               : sweep_tile<false, kRows>(sweep, tile, courier, totals);
    });
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(sweep_all_bytes);

void sweep_bytes(const ByteSweep& sweep) { HWY_DYNAMIC_DISPATCH(sweep_all_bytes)(sweep); }

}  // namespace taper::cpu
#endif
