// Softmax, norms, reductions and weighted sums of rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/rows.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/vectors-inl.h"
#include "graph/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using prim::Reduce;
using prim::Softmax;

/// Folds `term(position, count)` over a row, in four chains so that their latencies overlap.
template <typename Term, typename Combine>
HWY_INLINE V fold(int64_t length, V identity, const Term& term, const Combine& combine) {
  V chains[4] = {identity, identity, identity, identity};
  int64_t start = 0;
  for (; start + (4 * kLanes) <= length; start += 4 * kLanes) {
    TAPER_UNROLL
    for (int k = 0; k < 4; ++k) chains[k] = combine(chains[k], term(start + (k * kLanes), kLanes));
  }
  for_each_vector(length - start, [&](int64_t at, int64_t count) HWY_ATTR {
    chains[0] = combine(chains[0], first_lanes(term(start + at, count), count, identity));
  });
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

template <typename Term>
HWY_INLINE float sum_over(int64_t length, const Term& term) {
  return sum_of_lanes(fold(length, splat(0), term, [](V a, V b) HWY_ATTR { return a + b; }));
}

/// It may miss a NaN, which in a softmax reaches the total anyway.
template <typename Term>
HWY_INLINE float peak_over(int64_t length, const Term& term) {
  return max_of_lanes(
      fold(length, splat(-kInfinity), term, [](V a, V b) HWY_ATTR { return hn::Max(a, b); }));
}

/// Stores exp(x - peak), and returns the sum.
HWY_INLINE float exponentiate(const float* x, float peak, std::span<float> out) {
  return sum_over(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    const V share = exp(load(x + at, count) - splat(peak));
    store(share, out.data() + at, count);
    return share;
  });
}

HWY_INLINE void scale_all(std::span<float> values, float factor) {
  for_each_vector(std::ssize(values), [&](int64_t at, int64_t count) HWY_ATTR {
    store(load(values.data() + at, count) * splat(factor), values.data() + at, count);
  });
}

void softmax(Softmax::Kind kind, const float* x, std::span<float> out) {
  const float peak = peak_over(
      std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR { return load(x + at, count); });
  const float total = exponentiate(x, kind == Softmax::Safe && peak == -kInfinity ? 0 : peak, out);
  if (kind != Softmax::Log) return scale_all(out, total == 0 ? 0 : 1 / total);
  const V log_total = splat(std::log(total));
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    store(load(x + at, count) - splat(peak) - log_total, out.data() + at, count);
  });
}

void softmax_down(Softmax::Kind kind, const float* x, int64_t length, int64_t stride,
                  int64_t columns, float* out) {
  for_each_vector(columns, [&](int64_t first, int64_t count) HWY_ATTR {
    const int64_t end = first + (length * stride);
    V peak = splat(-kInfinity);
    for (int64_t at = first; at < end; at += stride) peak = hn::Max(peak, load(x + at, count));
    if (kind == Softmax::Safe) peak = hn::IfThenZeroElse(peak == splat(-kInfinity), peak);
    V total = splat(0);
    for (int64_t at = first; at < end; at += stride) {
      const V share = exp(load(x + at, count) - peak);
      store(share, out + at, count);
      total = total + share;
    }
    if (kind == Softmax::Log) {
      std::array<float, kLanes> totals{};
      store(total, totals.data());
      unary_floats(prim::Unary::Log, totals.data(), totals);
      for (int64_t at = first; at < end; at += stride)
        store(load(x + at, count) - peak - load(totals.data()), out + at, count);
    } else {
      const V factor = hn::IfThenZeroElse(total == splat(0), splat(1) / total);
      for (int64_t at = first; at < end; at += stride)
        store(load(out + at, count) * factor, out + at, count);
    }
  });
}

/// Two passes, since the mean of the squares loses the variance of a row that is far from zero.
void norm(bool centred, float epsilon, const float* x, const float* scale, const float* shift,
          std::span<float> out) {
  const int64_t length = std::ssize(out);
  const auto element = [&](int64_t at, int64_t count) HWY_ATTR { return load(x + at, count); };
  const V mean = splat(centred ? sum_over(length, element) / static_cast<float>(length) : 0);
  const float squares = sum_over(length, [&](int64_t at, int64_t count) HWY_ATTR {
    const V deviation = element(at, count) - mean;
    return deviation * deviation;
  });
  const V factor = splat(1 / std::sqrt((squares / static_cast<float>(length)) + epsilon));
  for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR {
    store(hn::MulAdd((element(at, count) - mean) * factor, load(scale + at, count),
                     load(shift + at, count)),
          out.data() + at, count);
  });
}

/// Calls `action` with a reduction's identity and its operation.
template <typename Action>
HWY_INLINE void with_reduction(Reduce::Kind kind, const Action& action) {
  if (kind == Reduce::Max)
    return action(splat(-kInfinity), [](V a, V b) HWY_ATTR { return maximum(a, b); });
  if (kind == Reduce::Min)
    return action(splat(kInfinity), [](V a, V b) HWY_ATTR { return minimum(a, b); });
  action(splat(0), [](V a, V b) HWY_ATTR { return a + b; });
}

void combine_rows(Reduce::Kind kind, const float* x, int64_t rows, int64_t stride, float scale,
                  std::span<float> out) {
  // A few rows at a time keep the reads in order, and the running results in the first-level cache.
  constexpr int64_t kRowsAtOnce = 8;
  with_reduction(kind, [&](V identity, const auto& combine) HWY_ATTR {
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      const int64_t end = std::min(first + kRowsAtOnce, rows);
      for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
        V result = load(x + (first * stride) + at, count);
        for (int64_t row = first + 1; row < end; ++row)
          result = combine(result, load(x + (row * stride) + at, count));
        result = combine(result, first == 0 ? identity : load(out.data() + at, count));
        store(end == rows ? result * splat(scale) : result, out.data() + at, count);
      });
    }
  });
}

float combine_elements(Reduce::Kind kind, std::span<const float> x) {
  const auto element = [&](int64_t at, int64_t count)
                           HWY_ATTR { return load(x.data() + at, count); };
  if (kind == Reduce::Sum || kind == Reduce::Mean) return sum_over(std::ssize(x), element);
  std::array<float, kLanes> lanes{};
  with_reduction(kind, [&](V identity, const auto& combine) HWY_ATTR {
    store(fold(std::ssize(x), identity, element, combine), lanes.data());
  });
  float best = lanes[0];
  for (const float lane : lanes) best = beats(lane, best, kind == Reduce::Max) ? lane : best;
  return best;
}

void mix(const float* x, std::span<const WeightedRow> rows, std::span<float> out) {
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    V sum = load(x + rows[0].offset + at, count) * splat(rows[0].weight);
    for (const WeightedRow& row : rows.subspan(1))
      sum = hn::MulAdd(load(x + row.offset + at, count), splat(row.weight), sum);
    store(sum, out.data() + at, count);
  });
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(softmax);
HWY_EXPORT(softmax_down);
HWY_EXPORT(norm);
HWY_EXPORT(combine_rows);
HWY_EXPORT(combine_elements);
HWY_EXPORT(mix);

void softmax_row(prim::Softmax::Kind kind, const float* x, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(softmax)(kind, x, out);
}

void softmax_columns(prim::Softmax::Kind kind, const float* x, int64_t length, int64_t stride,
                     int64_t columns, float* out) {
  HWY_DYNAMIC_DISPATCH(softmax_down)(kind, x, length, stride, columns, out);
}

void norm_row(bool centred, float epsilon, const float* x, const float* scale, const float* shift,
              std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(norm)(centred, epsilon, x, scale, shift, out);
}

void reduce_rows(prim::Reduce::Kind kind, const float* x, int64_t count, int64_t stride,
                 float scale, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(combine_rows)(kind, x, count, stride, scale, out);
}

float reduce_floats(prim::Reduce::Kind kind, std::span<const float> x) {
  return HWY_DYNAMIC_DISPATCH(combine_elements)(kind, x);
}

void mix_rows(const float* x, std::span<const WeightedRow> rows, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(mix)(x, rows, out);
}

}  // namespace taper::cpu
#endif
