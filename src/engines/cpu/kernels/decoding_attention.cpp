// Attention's kernels for single queries.
#include "engines/cpu/kernels/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/decoding_attention.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/halves-inl.h"
#include "engines/cpu/kernels/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

/// Keys, or vectors of values, that go together. With three queries, that is twelve sums.
constexpr int kTogether = 4;

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void store_lane_sums(const V (&sums)[kTogether], float* to) {
  for (int k = 0; k < kTogether; ++k) to[k] = hn::GetLane(sums[k]);
}

#else

/// The sum of each vector's lanes.
HWY_INLINE void store_lane_sums(const V (&sums)[kTogether], float* to) {
  const auto fold = [](V a, V b) HWY_ATTR TAPER_INLINE {
    return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
  };
  hn::StoreU(sum_of_blocks(kFloats, fold(fold(sums[0], sums[2]), fold(sums[1], sums[3]))),
             hn::Full128<float>(), to);
}

#endif

struct Singles {
  std::span<const SingleQuery> queries;
  int64_t head_dim;
  int64_t value_dim;
  const KeyBlock& block;
  /// Scores, and then the weights of the values.
  alignas(64) float scores[kSingleQueries][kSingleQueryKeys];
  float rescales[kSingleQueries];
};

template <DType kType>
constexpr int64_t kElementBytes = kType == DType::Float32 ? 4 : 2;

/// Asks for `bytes` from `offset` past `base`, which may lie beyond its end.
HWY_INLINE void prefetch_row(const void* base, int64_t offset, int64_t bytes) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(base) + offset;
  for (uintptr_t at = first; at < first + bytes; at += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(at));  // NOLINT(performance-no-int-to-ptr)
}

/// Over whole vectors. It prefetches the values meanwhile.
template <DType kType, int kRows>
HWY_NOINLINE void score_keys(Singles& singles) {
  constexpr int64_t kBytes = kElementBytes<kType>;
  const KeyBlock block = singles.block;
  const int64_t whole = singles.head_dim / kLanes * kLanes;
  for (int64_t first = 0; first < block.count; first += kTogether) {
    int64_t keys[kTogether];
    V sums[kRows][kTogether];
    TAPER_UNROLL
    for (int k = 0; k < kTogether; ++k) {
      keys[k] = std::min(first + k, block.count - 1) * block.key_stride;
      prefetch_row(block.values, (first + k) * block.value_stride * kBytes,
                   singles.value_dim * kBytes);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][k] = splat(0);
    }
    for (int64_t at = 0; at < whole; at += kLanes) {
      V queries[kRows];
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) queries[r] = load(singles.queries[r].query + at);
      TAPER_UNROLL
      for (int k = 0; k < kTogether; ++k) {
        const V key = load_as<kType>(block.keys, keys[k] + at);
        TAPER_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r][k] = hn::MulAdd(queries[r], key, sums[r][k]);
      }
    }
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) store_lane_sums(sums[r], &singles.scores[r][first]);
  }
}

/// Adds to the scores the end of a head that fills no whole vector.
template <DType kType>
HWY_NOINLINE void score_tails(Singles& singles) {
  const KeyBlock& block = singles.block;
  const int64_t count = singles.head_dim % kLanes;
  const int64_t at = singles.head_dim - count;
  for (int64_t k = 0; count > 0 && k < block.count; ++k) {
    const V key = load_as<kType>(block.keys, (k * block.key_stride) + at, count);
    for (size_t r = 0; r < singles.queries.size(); ++r)
      singles.scores[r][k] += sum_of_lanes(key * load(singles.queries[r].query + at, count));
  }
}

/// Turns a query's scores into weights, and returns what its earlier sums must be multiplied by.
/// The running max may miss a NaN, which reaches the denominator anyway.
HWY_NOINLINE float weigh_keys(const SingleQuery& query, const KeyBlock& block, float* scores) {
  const int64_t count = block.count;
  V row_max = splat(query.softmax[0]);
  float biases[kSingleQueryKeys];
  for (int64_t k = 0; query.mask != nullptr && k < count; ++k)
    biases[k] = query.mask[k * block.mask_stride];
  for_each_vector(count, [&](int64_t at, int64_t lanes) HWY_ATTR {
    V score = load(scores + at, lanes) * splat(block.scale);
    if (query.mask != nullptr) score += load(biases + at, lanes);
    score = first_lanes(score, lanes, splat(-kInfinity));
    store(score, scores + at);
    row_max = hn::Max(row_max, score);
  });
  row_max = splat(max_of_lanes(row_max));
  V denominator = splat(0);
  for (int64_t at = 0; at < count; at += kLanes) {
    const V weight = softmax_exp(load(scores + at) - baseline(row_max));
    store(weight, scores + at);
    denominator += weight;
  }
  const float rescale = hn::GetLane(softmax_exp(splat(query.softmax[0]) - baseline(row_max)));
  query.softmax[0] = hn::GetLane(row_max);
  query.softmax[1] = (query.softmax[1] * rescale) + sum_of_lanes(denominator);
  return rescale;
}

/// Adds `kVectors` vectors of columns from `first`, of which the last has `tail` lanes. It
/// prefetches the same columns of the next block's keys meanwhile.
template <DType kType, int kRows, int kVectors>
HWY_NOINLINE void add_values(const Singles& singles, int64_t first, int64_t tail) {
  constexpr int64_t kBytes = kElementBytes<kType>;
  const KeyBlock block = singles.block;
  const int64_t lanes = kVectors > 1 ? kLanes : tail;
  V sums[kRows][kVectors];
  TAPER_UNROLL
  for (int k = 0; k < kRows * kVectors; ++k) sums[k / kVectors][k % kVectors] = splat(0);
  for (int64_t key = 0; key < block.count; ++key) {
    prefetch_row(block.keys, (((block.count + key) * block.key_stride) + first) * kBytes,
                 kVectors * kLanes * kBytes);
    V weights[kRows];
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) weights[r] = splat(singles.scores[r][key]);
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const V value =
          load_as<kType>(block.values, (key * block.value_stride) + first + (v * kLanes), lanes);
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(weights[r], value, sums[r][v]);
    }
  }
  TAPER_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* const sum = singles.queries[r].softmax + kSoftmaxFloats + first + (v * kLanes);
      store(hn::MulAdd(load(sum, lanes), splat(singles.rescales[r]), sums[r][v]), sum, lanes);
    }
  }
}

template <DType kType>
void attend_singles_in(Singles& singles) {
  with_constant<kSingleQueries>(std::ssize(singles.queries), [&]<typename Rows>(Rows) HWY_ATTR {
    score_keys<kType, Rows::value>(singles);
    score_tails<kType>(singles);
    for (int r = 0; r < Rows::value; ++r)
      singles.rescales[r] = weigh_keys(singles.queries[r], singles.block, singles.scores[r]);
    int64_t first = 0;
    for (; first + (kTogether * kLanes) <= singles.value_dim; first += kTogether * kLanes)
      add_values<kType, Rows::value, kTogether>(singles, first, kLanes);
    for (; first < singles.value_dim; first += kLanes)
      add_values<kType, Rows::value, 1>(singles, first, singles.value_dim - first);
  });
}

void attend_few(std::span<const SingleQuery> queries, int64_t head_dim, int64_t value_dim,
                const KeyBlock& block) {
  Singles singles{queries, head_dim, value_dim, block, {}, {}};
  switch (block.dtype) {
    case DType::Float16: return attend_singles_in<DType::Float16>(singles);
    case DType::BFloat16: return attend_singles_in<DType::BFloat16>(singles);
    default: attend_singles_in<DType::Float32>(singles);
  }
}

void merge_splits(const float* softmaxes, int64_t count, int64_t stride, bool safe,
                  std::span<float> out) {
  const float* const end = softmaxes + (count * stride);
  V row_max = splat(-kInfinity);
  for (const float* own = softmaxes; own != end; own += stride)
    row_max = hn::Max(row_max, splat(own[0]));
  V denominator = splat(0);
  for (const float* own = softmaxes; own != end; own += stride)
    denominator += softmax_exp(splat(own[0]) - baseline(row_max)) * splat(own[1]);
  for (const float* own = softmaxes; own != end; own += stride) {
    const V weight = softmax_exp(splat(own[0]) - baseline(row_max)) * reciprocal(denominator, safe);
    for_each_vector(std::ssize(out), [&](int64_t at, int64_t lanes) HWY_ATTR {
      const V earlier = own == softmaxes ? splat(0) : load(out.data() + at, lanes);
      store(hn::MulAdd(load(own + kSoftmaxFloats + at, lanes), weight, earlier), out.data() + at,
            lanes);
    });
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(attend_few);
HWY_EXPORT(merge_splits);

void attend_singles(std::span<const SingleQuery> queries, int64_t head_dim, int64_t value_dim,
                    const KeyBlock& block) {
  HWY_DYNAMIC_DISPATCH(attend_few)(queries, head_dim, value_dim, block);
}

void merge_softmaxes(const float* softmaxes, int64_t count, int64_t stride, bool safe,
                     std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(merge_splits)(softmaxes, count, stride, safe, out);
}

}  // namespace taper::cpu
#endif
