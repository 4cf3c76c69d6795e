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

/// Sums blocks as floats and their totals as a double, so that the error does not grow with the
/// row.
template <typename Term>
HWY_INLINE double sum_over(int64_t length, const Term& term) {
  constexpr int64_t kBlock = 256 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < length; first += kBlock) {
    total += sum_of_lanes(fold(
        std::min(kBlock, length - first), splat(0),
        [&](int64_t at, int64_t count) HWY_ATTR { return term(first + at, count); },
        [](V a, V b) HWY_ATTR { return a + b; }));
  }
  return total;
}

/// Calls `action(first lane, doubles)` for each part of a vector.
template <typename Action>
HWY_INLINE void for_each_wide(V v, const Action& action) {
  std::array<float, kLanes> lanes;
  store(v, lanes.data());
  TAPER_UNROLL
  for (int64_t first = 0; first < kLanes; first += kWideLanes)
    action(first, hn::PromoteTo(kDoubles, hn::LoadU(hn::Rebind<float, Doubles>(), &lanes[first])));
}

/// Reductions combine this many vectors as floats, and those results as doubles.
constexpr int kTreeLeaves = 8;

/// Combines vectors that lie `stride` apart as a balanced tree, which sums equal ones exactly.
template <int kLeaves, typename Combine>
HWY_INLINE V tree(const float* x, int64_t stride, int64_t count, const Combine& combine) {
  if constexpr (kLeaves == 1) {
    return load(x, count);
  } else {
    return combine(tree<kLeaves / 2>(x, stride, count, combine),
                   tree<kLeaves / 2>(x + (kLeaves / 2 * stride), stride, count, combine));
  }
}

/// The mean of equal elements is exactly their value by this sum, however many they are.
HWY_NOINLINE double sum_elements(std::span<const float> x) {
  Wide sums[kLanes / kWideLanes];
  for (Wide& sum : sums) sum = hn::Zero(kDoubles);
  const auto add = [&](V v) HWY_ATTR TAPER_INLINE {
    for_each_wide(v, [&](int64_t lane, Wide part) HWY_ATTR { sums[lane / kWideLanes] += part; });
  };
  for (; std::ssize(x) >= kTreeLeaves * kLanes; x = x.subspan(kTreeLeaves * kLanes))
    add(tree<kTreeLeaves>(x.data(), kLanes, kLanes, [](V a, V b) HWY_ATTR { return a + b; }));
  for_each_vector(std::ssize(x),
                  [&](int64_t at, int64_t count) HWY_ATTR { add(load(&x[at], count)); });
  Wide total = hn::Zero(kDoubles);
  for (const Wide& sum : sums) total += sum;
  return hn::GetLane(hn::SumOfLanes(kDoubles, total));
}

/// The maximum of a row. It may miss a NaN, which in a softmax reaches the denominator anyway.
template <typename Term>
HWY_INLINE float max_over(int64_t length, const Term& term) {
  return max_of_lanes(
      fold(length, splat(-kInfinity), term, [](V a, V b) HWY_ATTR { return hn::Max(a, b); }));
}

/// Stores exp(x - row_max), and returns the sum.
HWY_INLINE float exponentiate(const float* x, float row_max, std::span<float> out) {
  return static_cast<float>(sum_over(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    const V numerator = exp(load(x + at, count) - splat(row_max));
    store(numerator, out.data() + at, count);
    return numerator;
  }));
}

HWY_INLINE void scale_all(std::span<float> values, float factor) {
  for_each_vector(std::ssize(values), [&](int64_t at, int64_t count) HWY_ATTR {
    store(load(values.data() + at, count) * splat(factor), values.data() + at, count);
  });
}

void softmax(Softmax::Kind kind, const float* x, std::span<float> out) {
  const float row_max = max_over(
      std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR { return load(x + at, count); });
  const float total =
      exponentiate(x, kind == Softmax::Safe && row_max == -kInfinity ? 0 : row_max, out);
  if (kind != Softmax::Log) return scale_all(out, total == 0 ? 0 : 1 / total);
  const V log_total = splat(std::log(total));
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    store(load(x + at, count) - splat(row_max) - log_total, out.data() + at, count);
  });
}

void softmax_down(Softmax::Kind kind, const float* x, int64_t length, int64_t stride,
                  int64_t columns, float* out) {
  for_each_vector(columns, [&](int64_t first, int64_t count) HWY_ATTR {
    const int64_t end = first + (length * stride);
    V row_max = splat(-kInfinity);
    for (int64_t at = first; at < end; at += stride)
      row_max = hn::Max(row_max, load(x + at, count));
    if (kind == Softmax::Safe) row_max = hn::IfThenZeroElse(row_max == splat(-kInfinity), row_max);
    V total = splat(0);
    for (int64_t at = first; at < end; at += stride) {
      const V numerator = exp(load(x + at, count) - row_max);
      store(numerator, out + at, count);
      total = total + numerator;
    }
    if (kind == Softmax::Log) {
      std::array<float, kLanes> totals{};
      store(total, totals.data());
      unary_floats(prim::Unary::Log, totals.data(), totals);
      for (int64_t at = first; at < end; at += stride)
        store(load(x + at, count) - row_max - load(totals.data()), out + at, count);
    } else {
      const V factor = hn::IfThenZeroElse(total == splat(0), splat(1) / total);
      for (int64_t at = first; at < end; at += stride)
        store(load(out + at, count) * factor, out + at, count);
    }
  });
}

/// Reads the row twice, since the mean of the squares loses the variance of a row that is far from
/// zero.
void norm(bool centered, float epsilon, const float* x, const float* scale, const float* shift,
          std::span<float> out) {
  const int64_t length = std::ssize(out);
  const auto over_row = [&](double sum) {
    return static_cast<float>(sum / static_cast<double>(length));
  };
  const float mean = centered ? over_row(sum_elements({x, out.size()})) : 0;
  float correction = 0;
  const auto deviation = [&](int64_t at, int64_t count) HWY_ATTR {
    return load(x + at, count) - splat(mean) - splat(correction);
  };
  float variance = over_row(sum_over(length, [&](int64_t at, int64_t count) HWY_ATTR {
    return deviation(at, count) * deviation(at, count);
  }));
  // Far from zero, the mean's rounding error shows beside the deviations. It is their own mean.
  if (mean * mean > 16 * variance) {
    correction = over_row(sum_over(length, deviation));
    variance = std::max(variance - (correction * correction), 0.0F);
  }
  const V factor = splat(1 / std::sqrt(variance + epsilon));
  for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR {
    store(
        hn::MulAdd(deviation(at, count) * factor, load(scale + at, count), load(shift + at, count)),
        out.data() + at, count);
  });
}

/// Calls `action` with a reduction's identity and its operation, on vectors of any type.
template <typename Action>
HWY_INLINE void with_reduction(Reduce::Kind kind, const Action& action) {
  if (kind == Reduce::Max) {
    return action(-kInfinity, [](auto a, auto b) HWY_ATTR {
      return hn::IfThenElse(hn::Or(b > a, hn::IsNaN(b)), b, a);
    });
  }
  if (kind == Reduce::Min) {
    return action(kInfinity, [](auto a, auto b) HWY_ATTR {
      return hn::IfThenElse(hn::Or(b < a, hn::IsNaN(b)), b, a);
    });
  }
  action(0.0F, [](auto a, auto b) HWY_ATTR { return a + b; });
}

void combine_rows(Reduce::Kind kind, const float* x, int64_t rows, int64_t stride, int64_t columns,
                  double* results, bool accumulates) {
  with_reduction(kind, [&](float identity, const auto& combine) HWY_ATTR {
    const auto take = [&]<int kRows>(int64_t first) HWY_ATTR {
      for_each_vector(columns, [&](int64_t at, int64_t count) HWY_ATTR {
        for_each_wide(tree<kRows>(x + (first * stride) + at, stride, count, combine),
                      [&](int64_t lane, Wide part) HWY_ATTR {
                        double* const result = results + at + lane;
                        const Wide earlier = first == 0 && !accumulates
                                                 ? hn::Set(kDoubles, identity)
                                                 : hn::LoadU(kDoubles, result);
                        hn::StoreU(combine(earlier, part), kDoubles, result);
                      });
      });
    };
    // A few rows at a time keep the reads in order, and the results in the first-level cache.
    int64_t row = 0;
    for (; row + kTreeLeaves <= rows; row += kTreeLeaves)
      take.template operator()<kTreeLeaves>(row);
    for (; row + 2 <= rows; row += 2) take.template operator()<2>(row);
    if (row < rows) take.template operator()<1>(row);
  });
}

double combine_elements(Reduce::Kind kind, std::span<const float> x) {
  if (kind == Reduce::Sum || kind == Reduce::Mean) return sum_elements(x);
  const auto element = [&](int64_t at, int64_t count)
                           HWY_ATTR { return load(x.data() + at, count); };
  std::array<float, kLanes> lanes{};
  store(kind == Reduce::Max ? fold(std::ssize(x), splat(-kInfinity), element,
                                   [](V a, V b) HWY_ATTR { return maximum(a, b); })
                            : fold(std::ssize(x), splat(kInfinity), element,
                                   [](V a, V b) HWY_ATTR { return minimum(a, b); }),
        lanes.data());
  float best = lanes[0];
  for (const float lane : lanes) best = beats(lane, best, kind == Reduce::Max) ? lane : best;
  return best;
}

int64_t skip_within(std::span<const float> x, float bound, bool largest) {
  const V sign = splat(largest ? 1 : -1);
  for (int64_t at = 0; at < std::ssize(x); at += kLanes) {
    const V v = load(&x[at], std::ssize(x) - at);
    const auto beyond = hn::Not(v * sign <= splat(bound) * sign);
    if (!hn::AllFalse(kFloats, beyond))
      return std::min<int64_t>(at + hn::FindFirstTrue(kFloats, beyond), std::ssize(x));
  }
  return std::ssize(x);
}

/// Each block's extreme is found first, and its position only if it is the best so far.
void search_row(const ExtremeSearch& search) {
  constexpr int64_t kBlock = 2048;
  for (int64_t first = 0; first < search.rows.size(); first += kBlock) {
    const std::span block(search.x + first, std::min(kBlock, search.rows.size() - first));
    const auto extreme =
        static_cast<float>(combine_elements(search.largest ? Reduce::Max : Reduce::Min, block));
    if ((first > 0 || search.accumulates) && !beats(extreme, *search.best, search.largest))
      continue;
    for (int64_t at = 0;; at += kLanes) {
      const V v = load(&block[at], std::ssize(block) - at);
      const intptr_t lane = hn::FindFirstTrue(kFloats, hn::Or(v == splat(extreme), hn::IsNaN(v)));
      if (lane < 0) continue;
      *search.positions = static_cast<int32_t>(search.rows.begin + first + at + lane);
      break;
    }
    *search.best = extreme;
  }
}

void search_extremes(const ExtremeSearch& shared) {
  const ExtremeSearch search = shared;  // No store can alias a copy.
  if (search.stride == 1 && search.columns == 1) return search_row(search);
  const hn::RebindToSigned<Floats> integers;
  const V sign = splat(search.largest ? 1 : -1);
  for (int64_t row = 0; row < search.rows.size(); ++row) {
    const auto position = hn::Set(integers, static_cast<int32_t>(search.rows.begin + row));
    for_each_vector(search.columns, [&](int64_t at, int64_t count) HWY_ATTR {
      V x = load(search.x + (row * search.stride) + at, count);
      auto found = position;
      if (row > 0 || search.accumulates) {
        const V best = load(search.best + at);
        const auto stays = hn::Or(x * sign <= best * sign, hn::IsNaN(best));
        x = hn::IfThenElse(stays, best, x);
        found = hn::IfThenElse(hn::RebindMask(integers, stays),
                               hn::LoadU(integers, search.positions + at), found);
      }
      store(x, search.best + at);
      hn::StoreU(found, integers, search.positions + at);
    });
  }
}

void round_doubles(const double* x, double scale, std::span<float> out) {
  // The compiler vectorizes this. Highway's own conversion may turn an infinity into a number.
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
    for (int64_t k = 0; k < count; ++k) out[at + k] = static_cast<float>(x[at + k] * scale);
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
HWY_EXPORT(search_extremes);
HWY_EXPORT(skip_within);
HWY_EXPORT(round_doubles);

void softmax_row(prim::Softmax::Kind kind, const float* x, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(softmax)(kind, x, out);
}

void softmax_columns(prim::Softmax::Kind kind, const float* x, int64_t length, int64_t stride,
                     int64_t columns, float* out) {
  HWY_DYNAMIC_DISPATCH(softmax_down)(kind, x, length, stride, columns, out);
}

void norm_row(bool centered, float epsilon, const float* x, const float* scale, const float* shift,
              std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(norm)(centered, epsilon, x, scale, shift, out);
}

void reduce_rows(prim::Reduce::Kind kind, const float* x, int64_t count, int64_t stride,
                 int64_t columns, double* results, bool accumulates) {
  HWY_DYNAMIC_DISPATCH(combine_rows)(kind, x, count, stride, columns, results, accumulates);
}

void find_extremes(const ExtremeSearch& search) { HWY_DYNAMIC_DISPATCH(search_extremes)(search); }

int64_t count_within(std::span<const float> x, float bound, bool largest) {
  return HWY_DYNAMIC_DISPATCH(skip_within)(x, bound, largest);
}

double reduce_floats(prim::Reduce::Kind kind, std::span<const float> x) {
  return HWY_DYNAMIC_DISPATCH(combine_elements)(kind, x);
}

void scale_to_floats(const double* x, double scale, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(round_doubles)(x, scale, out);
}

}  // namespace taper::cpu
#endif
