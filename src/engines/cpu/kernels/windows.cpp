// Depthwise convolution and pooling.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/windows.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using Kind = WindowOp::Kind;

/// `kVectors` vectors of channels, the last of which has `tail` lanes, for each of a tile's pixels.
template <Kind kKind, int kRows, int kVectors>
HWY_INLINE void compute_channels(const WindowOp& op, const Tile& tile, const Finisher& finisher,
                                 int64_t channel, int64_t tail) {
  const auto count = [tail](int v) { return v == kVectors - 1 ? tail : kLanes; };
  const int64_t tap_stride = (op.channels + kLanes - 1) / kLanes * kLanes;
  V sums[kRows][kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    V start = splat(kKind == Kind::Max ? -kInfinity : 0);
    if constexpr (kKind == Kind::Depthwise)
      start = load(op.bias + channel + (v * kLanes), count(v));
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r][v] = start;
  }

  for (const Run& tap : std::span(op.runs + tile.first_run, op.runs + tile.end_run)) {
    const float* input = op.input + channel + tap.offset;
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V weight = kKind == Kind::Depthwise
                           ? load(op.weights + (tap.k * tap_stride) + channel + (v * kLanes))
                           : splat(0);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const V x = load(input + tile.input[r] + (v * kLanes), count(v));
        if constexpr (kKind == Kind::Depthwise) sums[r][v] = hn::MulAdd(x, weight, sums[r][v]);
        if constexpr (kKind == Kind::Max) sums[r][v] = maximum(sums[r][v], x);
        if constexpr (kKind == Kind::Mean) sums[r][v] = sums[r][v] + x;
      }
    }
  }

  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = tile.output[r] + channel + (v * kLanes);
      if constexpr (kKind == Kind::Depthwise) {
        finisher.finish_and_store(sums[r][v], op.output, at, count(v));
      } else {
        store(kKind == Kind::Mean ? sums[r][v] * splat(tile.scale) : sums[r][v], op.output + at,
              count(v));
      }
    }
  }
}

/// Takes copies, which no store can alias, so that their fields stay in registers.
template <Kind kKind, int kRows>
HWY_NOINLINE void compute_tile(const WindowOp& shared_op, const Tile& shared_tile,
                               const Finisher& shared_finisher) {
  const WindowOp op = shared_op;
  const Tile tile = shared_tile;
  const Finisher finisher = shared_finisher;
  int64_t channel = 0;
  for (; channel + (2 * kLanes) <= op.channels; channel += 2 * kLanes)
    compute_channels<kKind, kRows, 2>(op, tile, finisher, channel, kLanes);
  for_each_vector(op.channels - channel, [&](int64_t at, int64_t count) HWY_ATTR {
    compute_channels<kKind, kRows, 1>(op, tile, finisher, channel + at, count);
  });
}

void compute_tiles(const WindowOp& op) {
  const Finisher finisher(op.epilogue, op.residual);
  for (const Tile& tile : op.tiles) {
    with_constant<kTileRows>(tile.rows, [&](auto rows) HWY_ATTR {
      constexpr int kRows = decltype(rows)::value;
      if (op.kind == Kind::Depthwise) compute_tile<Kind::Depthwise, kRows>(op, tile, finisher);
      if (op.kind == Kind::Max) compute_tile<Kind::Max, kRows>(op, tile, finisher);
      if (op.kind == Kind::Mean) compute_tile<Kind::Mean, kRows>(op, tile, finisher);
    });
    if (finisher.has_late_epilogue())
      finisher.late_epilogue(op.output, std::span(tile.output).first(tile.rows), op.channels);
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(compute_tiles);

void run_windows(const WindowOp& op) { HWY_DYNAMIC_DISPATCH(compute_tiles)(op); }

}  // namespace taper::cpu
#endif
