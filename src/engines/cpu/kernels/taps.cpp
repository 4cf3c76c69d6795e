// Products of a sparse matrix and a dense one, with vectors along the dense rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/taps.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/bytes-inl.h"
#include "engines/cpu/kernels/sampling.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using Mode = prim::EmbeddingBag::Mode;

constexpr int kMostVectors = 4;
constexpr std::array<float, kMostVectors * kLanes> kZeros{};
constexpr float kOne = 1;
/// A long bag is summed in parts of so many taps, so that its rounding error stays small.
constexpr int64_t kTapsInPart = 32;

/// The columns in `range`, in strips of `kVectors`, the last vector of which has `tail` lanes.
template <int kVectors, bool kIsMax>
HWY_NOINLINE void sum_strips(const TapSums op, Interval range, int64_t tail) {
  const auto count = [tail](int v) { return v == kVectors - 1 ? tail : kLanes; };
  const Taps& taps = op.taps;
  const float* weights = taps.weights != nullptr ? static_cast<const float*>(taps.weights) : &kOne;
  const int64_t weight_step = taps.weights != nullptr ? 1 : 0;
  const int64_t prefetch_end = op.is_scattered ? taps.starts[taps.outputs] - kRowsAhead : 0;
  for (int64_t output = 0; output < taps.outputs; ++output) {
    for (int64_t column = range.begin; column < range.end; column += kVectors * kLanes) {
      const float* input = static_cast<const float*>(op.input) + column;
      V sums[kVectors];
      TAPER_UNROLL
      for (V& sum : sums) sum = splat(kIsMax ? -kInfinity : -0.0F);
      V earlier[kVectors];
      TAPER_UNROLL
      for (V& sum : earlier) sum = splat(-0.0F);
      int64_t terms = 0;
      for (int64_t tap = taps.starts[output]; tap < taps.starts[output + 1]; ++tap) {
        if (tap < prefetch_end) {
          prefetch_row(input + (std::max(taps.positions[tap + kRowsAhead], 0) * op.columns),
                       kVectors * sizeof(V));
        }
        const int64_t position = taps.positions[tap];
        if ((kIsMax || op.is_bag) && position < 0) continue;
        const float* row = position < 0 ? kZeros.data() : input + (position * op.columns);
        terms += position < 0 ? 0 : 1;
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const V x = load(row + (v * kLanes), count(v));
          sums[v] = kIsMax ? maximum(sums[v], x)
                           : hn::MulAdd(x, splat(weights[tap * weight_step]), sums[v]);
        }
        if (kIsMax || HWY_LIKELY(terms % kTapsInPart != 0)) continue;
        TAPER_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          earlier[v] += sums[v];
          sums[v] = splat(-0.0F);
        }
      }
      const bool is_empty =
          kIsMax || op.is_bag ? terms == 0 : taps.starts[output] == taps.starts[output + 1];
      float* to = static_cast<float*>(op.output) + (output * op.columns) + column;
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (!kIsMax) sums[v] += earlier[v];
        if (op.mode == Mode::Mean && terms > 1)
          sums[v] = sums[v] / splat(static_cast<float>(terms));
        store(is_empty ? splat(0) : sums[v], to + (v * kLanes), count(v));
      }
    }
  }
}

template <bool kIsMax>
void sum_all_strips(const TapSums& op) {
  const int64_t rest = op.columns % (kMostVectors * kLanes);
  const int64_t whole = op.columns - rest;
  if (whole > 0) sum_strips<kMostVectors, kIsMax>(op, {0, whole}, kLanes);
  if (rest == 0) return;
  with_constant<kMostVectors>(ceil_div(rest, kLanes), [&](auto vectors) HWY_ATTR {
    sum_strips<vectors, kIsMax>(op, {whole, op.columns}, rest - ((vectors - 1) * kLanes));
  });
}

void sum_floats(const TapSums& op) {
  op.mode == Mode::Max ? sum_all_strips<true>(op) : sum_all_strips<false>(op);
}

/// One output's columns, from `column` on, in as many strips of `kVectors` as fit. Returns their
/// end.
template <int kVectors, typename Integers>
HWY_INLINE int64_t sum_byte_strips(Integers d, const TapSums& op, int64_t output, int64_t column) {
  constexpr int kBits = prim::Resample::kFractionBits;
  constexpr int64_t kWidth = hn::MaxLanes(Integers());
  const hn::Rebind<uint8_t, Integers> bytes;
  const auto* weights = static_cast<const int32_t*>(op.taps.weights);
  auto* to = static_cast<uint8_t*>(op.output) + (output * op.columns);
  for (; column + (kVectors * kWidth) <= op.columns; column += kVectors * kWidth) {
    hn::Vec<Integers> sums[kVectors];
    TAPER_UNROLL
    for (auto& sum : sums) sum = hn::Set(d, 1 << (kBits - 1));
    for (int64_t tap = op.taps.starts[output]; tap < op.taps.starts[output + 1]; ++tap) {
      const uint8_t* row =
          static_cast<const uint8_t*>(op.input) + (op.taps.positions[tap] * op.columns) + column;
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] +=
            hn::PromoteTo(d, hn::LoadU(bytes, row + (v * kWidth))) * hn::Set(d, weights[tap]);
    }
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kBits>(sums[v])), bytes,
                 to + column + (v * kWidth));
  }
  return column;
}

void sum_bytes(const TapSums& shared) {
  const TapSums op = shared;  // No store can alias a copy.
  for (int64_t output = 0; output < op.taps.outputs; ++output) {
    if (op.columns < kLanes) {
      sum_byte_strips<1>(hn::CappedTag<int32_t, 1>(), op, output, 0);
      continue;
    }
    const hn::ScalableTag<int32_t> d;
    const int64_t done = sum_byte_strips<kMostVectors>(d, op, output, 0);
    // The last vector overlaps the others.
    if (sum_byte_strips<1>(d, op, output, done) < op.columns)
      sum_byte_strips<1>(d, op, output, op.columns - kLanes);
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(sum_floats);
HWY_EXPORT(sum_bytes);

void sum_float_taps(const TapSums& sums) { HWY_DYNAMIC_DISPATCH(sum_floats)(sums); }
void sum_byte_taps(const TapSums& sums) { HWY_DYNAMIC_DISPATCH(sum_bytes)(sums); }

}  // namespace taper::cpu
#endif
