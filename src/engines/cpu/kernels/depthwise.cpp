#include "engines/cpu/kernels/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/depthwise.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockWidth = kBlockVectors * kLanes;
/// Pixels in a tile. Their sums and one tap's weights fill 16 registers, or 32 where a channel
/// block has four vectors. A WebAssembly engine needs one more for each input.
constexpr int kPixels = HWY_ARCH_WASM ? 5 : kBlockVectors == 2 ? 7 : 6;
/// Outputs are activated about this many at a time, while they are in the first-level cache.
constexpr int64_t kActivatedPixels = 64;

/// For each lane, the next one in its group.
using Rotation = decltype(hn::SetTableIndices(kFloats, static_cast<const int32_t*>(nullptr)));

struct EvenRows {
  int64_t stride;
  int64_t first = 0;

  int64_t operator()(int64_t row) const { return (first + row) * stride; }
};

/// Hides how a value was computed. GCC otherwise folds its terms into each address that uses it,
/// which costs an operation in each of them on Intel, or computes them all early and spills them.
template <typename T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Makes `kCount` neighboring outputs, from pixel `first` on.
template <int kCount, int kVectors, int kStep>
HWY_NOINLINE void filter_pixels(const ChannelBlockFilter& filter, const Finisher& finisher,
                                const Rotation& rotation, const float* corner, int64_t first) {
  const int64_t tail = filter.channels - ((kVectors - 1) * kLanes);
  const int64_t stride = filter.pixel_stride;
  V sums[kCount][kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const V bias = load(filter.bias + (v * kLanes), v == kVectors - 1 ? tail : kLanes);
    TAPER_UNROLL
    for (int p = 0; p < kCount; ++p) sums[p][v] = bias;
  }

  const float* weights = filter.weights;
  for (int64_t turn = 0; turn < filter.group_channels; ++turn) {
    if (filter.group_channels > 1) {
      TAPER_UNROLL
      for (int p = 0; p < kCount; ++p) {
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[p][v] = hn::TableLookupLanes(sums[p][v], rotation);
      }
    }
    for (const int32_t tap : filter.taps) {
      const float* input = opaque(corner + tap);
      V weight[kVectors];
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v, weights += kLanes) weight[v] = load(weights);
      TAPER_UNROLL
      for (int p = 0; p < kCount; ++p) {
        const float* pixel = input + (p * kStep * kBlockWidth);
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums[p][v] = pinned(hn::MulAdd(load(pixel + (v * kLanes)), weight[v], sums[p][v]));
      }
    }
  }
  finisher.finish_and_store(
      sums, filter.output, [&](int p) { return opaque((first + p) * stride); }, tail);
}

template <int kVectors, int kStep>
HWY_NOINLINE void filter_rows(const ChannelBlockFilter& filter, const Finisher& finisher) {
  std::array<int32_t, kLanes> next{};
  const auto last = static_cast<int32_t>(filter.group_channels - 1);
  for (int32_t lane = 0; lane < kLanes; ++lane) next[lane] = (lane & ~last) | ((lane + 1) & last);
  const Rotation rotation = hn::SetTableIndices(kFloats, next.data());
  const EvenTiles<kPixels> tiles(filter.columns);
  const int64_t batch = ceil_div(kActivatedPixels, filter.columns);
  for (int64_t first = 0; first < filter.rows; first += batch) {
    const int64_t end = std::min(first + batch, filter.rows);
    for (int64_t row = first; row < end; ++row) {
      tiles.for_each([&](int64_t column, auto count) HWY_ATTR {
        filter_pixels<decltype(count)::value, kVectors, kStep>(
            filter, finisher, rotation,
            filter.input + (row * filter.row_step) + (column * kStep * kBlockWidth),
            (row * filter.columns) + column);
      });
    }
    if (!finisher.has_late_epilogue()) continue;
    activate_rows(*finisher.late, finisher.late_residual, filter.output,
                  (end - first) * filter.columns, filter.channels,
                  EvenRows{filter.pixel_stride, first * filter.columns});
  }
}

void filter_all(const ChannelBlockFilter& filter) {
  const Finisher finisher(filter.epilogue, filter.residual);
  with_constant<kBlockVectors>(ceil_div(filter.channels, kLanes), [&](auto vectors) HWY_ATTR {
    with_constant<kLongestBlockStride>(filter.column_step, [&](auto step) HWY_ATTR {
      filter_rows<decltype(vectors)::value, decltype(step)::value>(filter, finisher);
    });
  });
}

void activate(prim::Unary::Kind activation, bool is_approximate, const StridedRows& rows) {
  activate_rows({.activation = activation, .is_approximate = is_approximate}, nullptr, rows.first,
                rows.count, rows.length, EvenRows{rows.stride});
}

void copy_pixels(const float* from, int64_t stride, int64_t channels, int64_t pixels, float* to) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, from += stride, to += kBlockWidth) {
    TAPER_UNROLL
    for (int64_t at = 0; at < kBlockWidth; at += kLanes) {
      if (at < channels) store(load(from + at, channels - at), to + at);
    }
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(filter_all);
HWY_EXPORT(activate);
HWY_EXPORT(copy_pixels);

void filter_channel_block(const ChannelBlockFilter& filter) {
  HWY_DYNAMIC_DISPATCH(filter_all)(filter);
}

void activate_channel_block(prim::Unary::Kind activation, bool is_approximate,
                            const StridedRows& rows) {
  HWY_DYNAMIC_DISPATCH(activate)(activation, is_approximate, rows);
}

void copy_to_channel_block(const float* from, int64_t stride, int64_t channels, int64_t pixels,
                           float* to) {
  HWY_DYNAMIC_DISPATCH(copy_pixels)(from, stride, channels, pixels, to);
}

}  // namespace taper::cpu
#endif
