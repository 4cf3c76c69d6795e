// Convolutions with few outputs, and pools, on planar images.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/stencil.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/stencil.h"
#include "engines/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMostChannels = 4;

/// Calls `action(vectors, row, column, tail)` for strips of `kVectors`, and then for single
/// vectors.
template <int kVectors, typename Action>
HWY_INLINE void for_each_strip(const Stencil& op, const Action& action) {
  for (int64_t row = 0; row < op.rows; ++row) {
    int64_t column = 0;
    for (; column + ((kVectors - 1) * kLanes) < op.columns; column += kVectors * kLanes)
      action(std::integral_constant<int, kVectors>(), row, column,
             op.columns - column - ((kVectors - 1) * kLanes));
    for (; column < op.columns; column += kLanes)
      action(std::integral_constant<int, 1>(), row, column, op.columns - column);
  }
}

template <int kChannels, int kVectors>
HWY_INLINE void convolve_strip(const Stencil& op, const Finisher& finisher, int64_t channel,
                               int64_t row, int64_t column, int64_t tail) {
  // Each block of taps is summed by itself, as each block of K is in a GEMM.
  constexpr int64_t kBlock = 128;
  const int64_t count = std::ssize(op.taps);
  const float* input = op.input + (row * op.input_pitch) + column;
  const float* weights = op.weights + (channel * count);
  V totals[kChannels][kVectors];
  TAPER_UNROLL
  for (int k = 0; k < kChannels * kVectors; ++k)
    totals[k / kVectors][k % kVectors] = splat(op.bias[channel + (k / kVectors)]);
  for (int64_t first = 0; first < count; first += kBlock) {
    V sums[kChannels][kVectors];
    TAPER_UNROLL
    for (int k = 0; k < kChannels * kVectors; ++k) sums[k / kVectors][k % kVectors] = splat(0);
    for (int64_t tap = first, end = std::min(first + kBlock, count); tap < end; ++tap) {
      V x[kVectors];
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) x[v] = load(input + op.taps[tap] + (v * kLanes));
      TAPER_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        const V weight = splat(weights[(c * count) + tap]);
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[c][v] = hn::MulAdd(x[v], weight, sums[c][v]);
      }
    }
    TAPER_UNROLL
    for (int k = 0; k < kChannels * kVectors; ++k)
      totals[k / kVectors][k % kVectors] += sums[k / kVectors][k % kVectors];
  }
  finisher.finish_and_store(
      totals, op.output,
      [&](int c) { return ((channel + c) * op.channel_stride) + (row * op.output_pitch) + column; },
      tail);
}

template <int kChannels>
HWY_NOINLINE void convolve(const Stencil op, int64_t channel) {
  const Finisher finisher(op.epilogue, op.residual);
  for_each_strip<kChannels == 1 ? 4 : kPanelVectors>(
      op, [&](auto vectors, int64_t row, int64_t column, int64_t tail) HWY_ATTR TAPER_INLINE {
        convolve_strip<kChannels, vectors>(op, finisher, channel, row, column, tail);
      });
  for (int64_t c = channel; c < channel + kChannels && finisher.has_late_epilogue(); ++c) {
    for (int64_t row = 0; row < op.rows; ++row)
      finisher.late_epilogue_at((c * op.channel_stride) + (row * op.output_pitch), op.output,
                                op.columns);
  }
}

template <Stencil::Kind kKind, int kVectors>
HWY_INLINE void pool_strip(const Stencil& op, int64_t row, int64_t column, int64_t tail) {
  const hn::RebindToSigned<Floats> integers;
  const float* input = op.input + (row * op.input_pitch) + column;
  V results[kVectors];
  V winners[kVectors];
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    results[v] = splat(kKind == Stencil::Mean ? 0 : -kInfinity);
    winners[v] = hn::BitCast(kFloats, hn::Set(integers, Stencil::kNoTap));
  }
  for (size_t tap = 0; tap < op.taps.size(); ++tap) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V x = load(input + op.taps[tap] + (v * kLanes));
      if constexpr (kKind == Stencil::ArgMax) {
        winners[v] =
            hn::IfThenElse(hn::Or(x > results[v], hn::IsNaN(x)),
                           hn::BitCast(kFloats, hn::Set(integers, op.labels[tap])), winners[v]);
      }
      results[v] = kKind == Stencil::Mean ? results[v] + x : maximum(results[v], x);
    }
  }
  TAPER_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int64_t at = column + (v * kLanes);
    const int64_t count = v == kVectors - 1 ? tail : kLanes;
    if constexpr (kKind == Stencil::Mean)
      results[v] *= load(op.column_scales + at, count) * splat(op.row_scales[row]);
    store(kKind == Stencil::ArgMax ? winners[v] : results[v],
          op.output + (row * op.output_pitch) + at, count);
  }
}

template <Stencil::Kind kKind>
HWY_NOINLINE void pool(const Stencil op) {
  for_each_strip<4>(
      op, [&](auto vectors, int64_t row, int64_t column, int64_t tail)
              HWY_ATTR TAPER_INLINE { pool_strip<kKind, vectors>(op, row, column, tail); });
}

void apply(const Stencil& op) {
  if (op.kind == Stencil::Mean) return pool<Stencil::Mean>(op);
  if (op.kind == Stencil::Max) return pool<Stencil::Max>(op);
  if (op.kind == Stencil::ArgMax) return pool<Stencil::ArgMax>(op);
  for (int64_t channel = 0; channel < op.channels; channel += kMostChannels) {
    with_constant<kMostChannels>(op.channels - channel,
                                 [&](auto channels) HWY_ATTR { convolve<channels>(op, channel); });
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(apply);

void run_stencil(const Stencil& stencil) { HWY_DYNAMIC_DISPATCH(apply)(stencil); }

}  // namespace taper::cpu
#endif
