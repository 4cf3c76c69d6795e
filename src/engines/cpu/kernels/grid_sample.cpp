// Samples images at the points of a grid. Taps are found for a vector of points at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/grid_sample.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/sampling.h"
#include "engines/cpu/kernels/vectors-inl.h"
#include "graph/resampling.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using prim::GridSample;
using Integers = hn::RebindToSigned<Floats>;
constexpr Integers kIntegers;

/// Along one axis. A position outside the image is -1.
template <int kTaps>
struct AxisTaps {
  // GCC compiles an implicit constructor without this instruction set, which fails on Arm.
  HWY_INLINE AxisTaps() {}

  hn::Vec<Integers> positions[kTaps];
  V weights[kTaps];
};

template <int kTaps>
HWY_INLINE AxisTaps<kTaps> find_taps(const GridSample& op, V coordinate, int64_t length) {
  const auto size = static_cast<float>(length);
  // -1 and 1 are the centers of the outer pixels if the corners align, and else their edges.
  const float extent = op.align_corners ? size - 1 : size;
  const V margin = splat(op.align_corners ? 0 : 0.5F);
  const auto padded = [&](V x) HWY_ATTR TAPER_INLINE {
    if (op.padding == GridSample::Zeros) return x;
    if (op.padding == GridSample::Reflection) {
      const V period = splat(std::max(2 * extent, 1.0F));
      const V distance = hn::Abs(x + margin);
      const V phase = hn::Abs(hn::NegMulAdd(hn::Floor(distance / period), period, distance));
      x = minimum(phase, period - phase) - margin;
    }
    return hn::IfThenElseZero(x > splat(0), hn::Min(x, splat(size - 1)));
  };
  const auto whole = [&](V x) HWY_ATTR TAPER_INLINE {
    return hn::ConvertTo(kIntegers,
                         hn::IfThenElse(hn::And(x > splat(-1), x < splat(size)), x, splat(-1)));
  };

  V x = ((coordinate + splat(1)) * splat(extent / 2)) - margin;
  AxisTaps<kTaps> taps;
  if constexpr (kTaps == 1) {
    taps.positions[0] = whole(hn::Round(padded(x)));
    taps.weights[0] = splat(1);
  } else if constexpr (kTaps == 2) {
    x = padded(x);
    const V below = hn::Floor(x);
    taps.positions[0] = whole(below);
    taps.positions[1] = whole(below + splat(1));
    taps.weights[0] = splat(1) - (x - below);
    taps.weights[1] = x - below;
  } else {
    constexpr auto kA = static_cast<float>(kCubic);
    const V below = hn::Floor(x);
    TAPER_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      const V offset = splat(static_cast<float>(k - 1));
      const V distance = hn::Abs(x - below - offset);
      taps.positions[k] = whole(padded(below + offset));
      taps.weights[k] = k == 1 || k == 2
                            ? polynomial(distance, 1.0F, 0.0F, -(kA + 3), kA + 2)
                            : polynomial(distance, -4.0F, 8.0F, -5.0F, 1.0F) * splat(kA);
    }
  }
  return taps;
}

/// The taps of a vector of points in the plane.
template <int kTaps>
HWY_INLINE AxisTaps<kTaps * kTaps> find_taps(const GridPoints& points, int64_t first,
                                             int64_t count) {
  std::array<float, 2 * kLanes> last_points;
  const float* pairs = points.grid + (2 * first);
  if (count < kLanes) {
    last_points = {};
    pairs = static_cast<float*>(std::memcpy(last_points.data(), pairs, 2 * count * sizeof(float)));
  }
  V x;
  V y;
  hn::LoadInterleaved2(kFloats, pairs, x, y);
  const AxisTaps<kTaps> down = find_taps<kTaps>(points.op, y, points.height);
  const AxisTaps<kTaps> across = find_taps<kTaps>(points.op, x, points.width);
  AxisTaps<kTaps * kTaps> taps;
  TAPER_UNROLL
  for (int k = 0; k < kTaps * kTaps; ++k) {
    const auto row = down.positions[k / kTaps];
    const auto column = across.positions[k % kTaps];
    taps.positions[k] =
        hn::Or((row * hn::Set(kIntegers, static_cast<int32_t>(points.width))) + column,
               hn::BroadcastSignBit(hn::Or(row, column)));
    taps.weights[k] = down.weights[k / kTaps] * across.weights[k % kTaps];
  }
  return taps;
}

template <int kTaps>
void sample_planes(const GridPoints points) {
  for (int64_t first = 0; first < points.count; first += kLanes) {
    const int64_t count = std::min(kLanes, points.count - first);
    const auto taps = find_taps<kTaps>(points, first, count);
    for (int64_t channel = 0; channel < points.channels; ++channel) {
      const float* plane = points.image + (channel * points.height * points.width);
      V sum = splat(-0.0F);
      for (int k = 0; k < kTaps * kTaps; ++k) {
        const auto zero = hn::Zero(kIntegers);
        const V pixels = hn::GatherIndex(kFloats, plane, hn::Max(taps.positions[k], zero));
        const auto is_outside = hn::RebindMask(kFloats, taps.positions[k] < zero);
        sum = hn::MulAdd(hn::IfThenZeroElse(is_outside, pixels), taps.weights[k], sum);
      }
      store(sum, points.output + (channel * points.plane_stride) + first, count);
    }
  }
}

template <int kTaps>
void sample_pixels(const GridPoints points) {
  constexpr int64_t kEach = kTaps * kTaps;
  constexpr int64_t kPoints = 64;
  std::array<int32_t, kPoints + 1> starts;
  for (int32_t k = 0; k <= kPoints; ++k) starts[k] = k * kEach;
  std::array<int32_t, kPoints * kEach> positions;
  std::array<float, kPoints * kEach> weights;
  for (int64_t first = 0; first < points.count; first += kPoints) {
    const int64_t count = std::min(kPoints, points.count - first);
    for (int64_t at = 0; at < count; at += kLanes) {
      const auto taps = find_taps<kTaps>(points, first + at, std::min(kLanes, count - at));
      for (int k = 0; k < kEach; ++k) {
        std::array<int32_t, kLanes> own_positions;
        std::array<float, kLanes> own_weights;
        hn::StoreU(taps.positions[k], kIntegers, own_positions.data());
        store(taps.weights[k], own_weights.data());
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          positions[((at + lane) * kEach) + k] = own_positions[lane];
          weights[((at + lane) * kEach) + k] = own_weights[lane];
        }
      }
    }
    sum_float_taps({.taps = {starts.data(), count, positions.data(), weights.data()},
                    .input = points.image,
                    .columns = points.channels,
                    .output = points.output + (first * points.channels),
                    .is_scattered = true});
  }
}

template <int kTaps>
void sample_with(const GridPoints& points) {
  points.plane_stride != 0 ? sample_planes<kTaps>(points) : sample_pixels<kTaps>(points);
}

void sample(const GridPoints& points) {
  if (points.op.interpolation == GridSample::Nearest) sample_with<1>(points);
  if (points.op.interpolation == GridSample::Linear) sample_with<2>(points);
  if (points.op.interpolation == GridSample::Cubic) sample_with<4>(points);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(sample);

void sample_grid(const GridPoints& points) { HWY_DYNAMIC_DISPATCH(sample)(points); }

}  // namespace taper::cpu
#endif
