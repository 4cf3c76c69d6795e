// The three transforms of Winograd's F(4x4, 3x3).
//
// They evaluate and interpolate polynomials at 0, a, -a, b, -b and infinity. With a = 1 / sqrt(2)
// and b = sqrt(2), the error is a third of what the usual 1 and 2 give.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/winograd.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

constexpr float kB = std::numbers::sqrt2_v<float>;
constexpr float kA = kB / 2;
constexpr int kSide = kPatchInputs;

/// The filter's value at each point p, over the product of p's distances to the other finite ones.
HWY_INLINE void transform_filter(V g0, V g1, V g2, V (&out)[kSide]) {
  const V even_a = hn::MulAdd(g2, splat(0.5F), g0);
  const V even_b = hn::MulAdd(g2, splat(2), g0);
  out[0] = g0;
  out[1] = hn::MulAdd(g1, splat(kA), even_a) / splat(-1.5F);
  out[2] = hn::NegMulAdd(g1, splat(kA), even_a) / splat(-1.5F);
  out[3] = hn::MulAdd(g1, splat(kB), even_b) / splat(6);
  out[4] = hn::NegMulAdd(g1, splat(kB), even_b) / splat(6);
  out[5] = g2;
}

/// Row p holds the coefficients of (x^5 - 2.5 x^3 + x) / (x - p).
HWY_INLINE void transform_data(const V (&d)[kSide], V (&out)[kSide]) {
  const V even_a = hn::NegMulAdd(d[2], splat(2), d[4]);
  const V odd_a = hn::NegMulAdd(d[1], splat(2), d[3]);
  const V even_b = hn::NegMulAdd(d[2], splat(0.5F), d[4]);
  const V odd_b = hn::NegMulAdd(d[1], splat(0.5F), d[3]);
  out[0] = hn::NegMulAdd(d[2], splat(2.5F), d[0] + d[4]);
  out[1] = hn::MulAdd(odd_a, splat(kA), even_a);
  out[2] = hn::NegMulAdd(odd_a, splat(kA), even_a);
  out[3] = hn::MulAdd(odd_b, splat(kB), even_b);
  out[4] = hn::NegMulAdd(odd_b, splat(kB), even_b);
  out[5] = hn::NegMulAdd(d[3], splat(2.5F), d[1] + d[5]);
}

/// Output i is the sum of p^i times the product at p.
HWY_INLINE void transform_products(const V (&m)[kSide], V (&out)[kPatchOutputs]) {
  const V even_a = m[1] + m[2];
  const V odd_a = m[1] - m[2];
  const V even_b = m[3] + m[4];
  const V odd_b = m[3] - m[4];
  out[0] = m[0] + even_a + even_b;
  out[1] = hn::MulAdd(odd_a, splat(kA), odd_b * splat(kB));
  out[2] = hn::MulAdd(even_a, splat(0.5F), even_b + even_b);
  out[3] = hn::MulAdd(odd_a, splat(kA / 2), hn::MulAdd(odd_b, splat(2 * kB), m[5]));
}

void weights_to_points(const float* taps, int64_t count, float* points, int64_t point_stride) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const auto tap = [&](int row, int column)
                         HWY_ATTR { return load(taps + (((3 * row) + column) * count) + at); };
    V rows[3][kSide];
    TAPER_UNROLL
    for (int row = 0; row < 3; ++row)
      transform_filter(tap(row, 0), tap(row, 1), tap(row, 2), rows[row]);
    for (int x = 0; x < kSide; ++x) {
      V column[kSide];
      transform_filter(rows[0][x], rows[1][x], rows[2][x], column);
      TAPER_UNROLL
      for (int y = 0; y < kSide; ++y)
        store(column[y], points + (((y * kSide) + x) * point_stride) + at);
    }
  }
}

bool is_flat(const PatchInput& patch) {
  bool is_same = true;
  for (int64_t y = 0; is_same && y < patch.rows + 2; ++y) {
    for (int64_t x = 0; x < patch.columns + 2; ++x) {
      const float* pixel = patch.pixels[(y * kSide) + x];
      for_each_vector(patch.channels, [&](int64_t at, int64_t count) HWY_ATTR {
        is_same &=
            hn::AllTrue(kFloats, load(pixel + at, count) == load(patch.pixels[0] + at, count));
      });
    }
  }
  return is_same;
}

PatchKind compare_windows(const PatchInput& patch, const float* gains) {
  // Errors grow with the root of this. On photographs, trained ResNets stay below 16.
  constexpr float kLargestEnergyRatio = 256;
  // Sums start here, and so never become subnormal, which some processors are slow at.
  constexpr float kNoEnergy = 0x1p-120F;
  // The energy of each three pixels of a row, with the channels still spread over the lanes.
  V triples[kSide][kPatchOutputs];
  for (int y = 0; y < kSide; ++y) {
    V energies[kSide];
    TAPER_UNROLL
    for (V& energy : energies) energy = splat(kNoEnergy);
    for_each_vector(patch.channels, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
      const V gain = load(gains + at, count);
      TAPER_UNROLL
      for (int x = 0; x < kSide; ++x) {
        const V value = load(patch.pixels[(y * kSide) + x] + at, count) * gain;
        energies[x] = hn::MulAdd(value, value, energies[x]);
      }
    });
    TAPER_UNROLL
    for (int x = 0; x < kPatchOutputs; ++x)
      triples[y][x] = energies[x] + energies[x + 1] + energies[x + 2];
  }
  float weakest = kInfinity;
  float strongest = 0;
  float total = 0;  // Unlike those two, it keeps a NaN.
  for (int64_t y = 0; y < patch.rows; ++y) {
    for (int64_t x = 0; x < patch.columns; ++x) {
      const float energy = sum_of_lanes(triples[y][x] + triples[y + 1][x] + triples[y + 2][x]);
      weakest = std::min(weakest, energy);
      strongest = std::max(strongest, energy);
      total += energy;
    }
  }
  if (!(total < kInfinity)) return PatchKind::Uneven;
  if (strongest == weakest && is_flat(patch)) return PatchKind::Flat;
  return weakest > 0x1p20F * kNoEnergy && strongest < kLargestEnergyRatio * weakest
             ? PatchKind::Even
             : PatchKind::Uneven;
}

void pixels_to_points(const PatchInput& patch, float* points, int64_t point_stride) {
  const std::array<const float*, kPatchPoints>& pixels = patch.pixels;
  for_each_vector(patch.channels, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
    V rows[kSide][kSide];
    TAPER_UNROLL
    for (int y = 0; y < kSide; ++y) {
      V row[kSide];
      TAPER_UNROLL
      for (int x = 0; x < kSide; ++x) row[x] = load(pixels[(y * kSide) + x] + at, count);
      transform_data(row, rows[y]);
    }
    TAPER_UNROLL
    for (int x = 0; x < kSide; ++x) {
      V column[kSide];
      transform_data({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]},
                     column);
      TAPER_UNROLL
      for (int y = 0; y < kSide; ++y)
        store(column[y], points + (((y * kSide) + x) * point_stride) + at);
    }
  });
}

HWY_INLINE V leaky(V x, V slopes) { return hn::IfThenElse(splat(0) < x, x, x * slopes); }

void points_to_pixels(const PatchOutput& shared_patch) {
  const PatchOutput patch = shared_patch;  // A copy that no store can alias.
  const Finisher finisher(patch.epilogue, patch.residual);
  for_each_vector(patch.channels, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
    V rows[kSide][kPatchOutputs];
    const float* point = patch.points + at;
    TAPER_UNROLL
    for (auto& result : rows) {
      V row[kSide];
      TAPER_UNROLL
      for (V& product : row) {
        product = load(point);
        point += patch.point_stride;
      }
      transform_products(row, result);
    }
    const V bias = load(patch.bias + at, count);
    const V slopes = patch.slopes != nullptr ? load(patch.slopes + at, count) : splat(1);
    V first = bias;
    TAPER_UNROLL
    for (int x = 0; x < kPatchOutputs; ++x) {
      V column[kPatchOutputs];
      transform_products({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]},
                         column);
      if (x == 0) first = column[0];
      if (HWY_UNLIKELY(patch.is_flat)) column[0] = column[1] = column[2] = column[3] = first;
      TAPER_UNROLL
      for (int y = 0; y < kPatchOutputs; ++y) {
        if (y >= patch.rows || x >= patch.columns) continue;
        const V sum = column[y] + bias;
        finisher.finish_and_store(patch.slopes != nullptr ? leaky(sum, slopes) : sum, patch.output,
                                  (y * patch.row_stride) + (x * patch.pixel_stride) + at, count);
      }
    }
  });
  if (!finisher.has_late_epilogue()) return;
  std::array<int32_t, kPatchOutputs * kPatchOutputs> offsets{};
  size_t pixels = 0;
  for (int64_t y = 0; y < patch.rows; ++y) {
    for (int64_t x = 0; x < patch.columns; ++x)
      offsets[pixels++] = static_cast<int32_t>((y * patch.row_stride) + (x * patch.pixel_stride));
  }
  finisher.late_epilogue(patch.output, std::span(offsets).first(pixels), patch.channels);
}

void leak(const PatchOutput& patch) {
  for (int64_t y = 0; y < patch.rows; ++y) {
    for (int64_t x = 0; x < patch.columns; ++x) {
      float* const pixel = patch.output + (y * patch.row_stride) + (x * patch.pixel_stride);
      for_each_vector(patch.channels, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
        store(leaky(load(pixel + at, count), load(patch.slopes + at, count)), pixel + at, count);
      });
    }
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(weights_to_points);
HWY_EXPORT(compare_windows);
HWY_EXPORT(pixels_to_points);
HWY_EXPORT(points_to_pixels);
HWY_EXPORT(leak);

void winograd_weights(const float* taps, int64_t count, float* points, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(weights_to_points)(taps, count, points, point_stride);
}

PatchKind classify_patch(const PatchInput& patch, const float* gains) {
  return HWY_DYNAMIC_DISPATCH(compare_windows)(patch, gains);
}

void winograd_input(const PatchInput& patch, float* points, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(pixels_to_points)(patch, points, point_stride);
}

void winograd_output(const PatchOutput& patch) { HWY_DYNAMIC_DISPATCH(points_to_pixels)(patch); }

void leak_patch(const PatchOutput& patch) { HWY_DYNAMIC_DISPATCH(leak)(patch); }

}  // namespace taper::cpu
#endif
