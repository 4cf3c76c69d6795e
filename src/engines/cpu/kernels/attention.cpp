#include "engines/cpu/kernels/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "engines/cpu/kernels/softmax-inl.h"
#include "engines/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

template <int kVectors>
class Attender {
 public:
  HWY_INLINE Attender(const QueryPanel& panel, const KeyBlock& block)
      : panel_(panel), block_(block) {}

  HWY_INLINE void weigh() {
    V row_max[kVectors];
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) row_max[v] = load(panel_.running_max + (v * kLanes));
    float* score = block_.scores;
    for (int64_t key = 0, count = block_.count; key < count; ++key) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v, score += kLanes)
        row_max[v] =
            hn::Max(row_max[v],
                    block_.mask != nullptr ? store_score(load(score), key, v, score) : load(score));
    }
    for (int v = 0; v < kVectors; ++v) running_max_[v] = row_max[v];
    exponentiate();
    float* const end = panel_.sums + (panel_.value_dim * kWidth);
    for (int v = 0; v < kVectors; ++v) {
      const V rescale = rescales_[v];
      // The running max of a long row soon stops rising.
      if (hn::AllTrue(kFloats, rescale == splat(1))) continue;
      for (float* sum = panel_.sums + (v * kLanes); sum < end; sum += kWidth)
        store(load(sum) * rescale, sum);
    }
  }

  HWY_INLINE void run() {
    for (int v = 0; v < kVectors; ++v) running_max_[v] = load(panel_.running_max + (v * kLanes));
    EvenTiles<kTileRows>(block_.count).for_each([&](int64_t key, auto rows) HWY_ATTR {
      score<decltype(rows)::value>(key);
    });
    exponentiate();
    EvenTiles<kTileRows>(panel_.value_dim).for_each([&](int64_t column, auto rows) HWY_ATTR {
      accumulate_values<decltype(rows)::value>(column);
    });
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;

  HWY_INLINE int64_t lanes(int v) const {
    return v == kVectors - 1 ? panel_.count - (v * kLanes) : kLanes;
  }

  HWY_INLINE V mask_of(int64_t key, int v) const {
    const float* entry = block_.mask + (key * block_.mask_stride);
    return block_.mask_varies ? load(entry + (v * kLanes), lanes(v)) : splat(*entry);
  }

  HWY_INLINE V store_score(V score, int64_t key, int v, float* to) const {
    if (block_.mask != nullptr) score += mask_of(key, v);
    store(score, to);
    return score;
  }

  /// Stores the scores of some keys, and raises the running max. That may miss a NaN, which reaches
  /// the denominator anyway.
  template <int kRows>
  HWY_NOINLINE void score(int64_t first) {
    const float* keys[kRows];
    V sums[kRows][kVectors];
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      keys[r] = static_cast<const float*>(block_.keys) + ((first + r) * block_.key_stride);
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(0);
    }
    const float* queries = panel_.queries;
    TAPER_UNROLL_TWICE
    for (int64_t k = 0; k < panel_.head_dim; ++k)
      add_outer_product(sums, keys, k, queries + (k * kWidth));

    const V scale = splat(block_.scale);
    float* const scores = block_.scores + (first * kWidth);
    TAPER_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      V row_max = running_max_[v];
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r) {
        row_max = hn::Max(row_max, store_score(sums[r][v] * scale, first + r, v,
                                               scores + (r * kWidth) + (v * kLanes)));
      }
      running_max_[v] = row_max;
    }
  }

  HWY_NOINLINE void exponentiate() {
    float* const end = block_.scores + (block_.count * kWidth);
    for (int v = 0; v < kVectors; ++v) {
      const V row_max = baseline(running_max_[v]);
      V denominator = splat(0);
      for (float* at = block_.scores + (v * kLanes); at < end; at += kWidth) {
        const V probability = softmax_exp(load(at) - row_max);
        store(probability, at);
        denominator += probability;
      }
      rescales_[v] = softmax_exp(load(panel_.running_max + (v * kLanes)) - row_max);
      store(running_max_[v], panel_.running_max + (v * kLanes));
      float* const running = panel_.denominators + (v * kLanes);
      store(hn::MulAdd(load(running), rescales_[v], denominator), running);
    }
  }

  /// Adds some columns of the values to their sums, which are first rescaled to the new running
  /// max.
  template <int kRows>
  HWY_NOINLINE void accumulate_values(int64_t first) const {
    float* const stored = panel_.sums + (first * kWidth);
    V sums[kRows][kVectors];
    TAPER_UNROLL
    for (int k = 0; k < kRows * kVectors; ++k) sums[k / kVectors][k % kVectors] = splat(0);
    const float* probabilities = block_.scores;
    const int64_t stride = block_.value_stride;
    TAPER_UNROLL_TWICE
    for (int64_t key = 0; key < block_.count; ++key) {
      const float* columns[kRows];
      TAPER_UNROLL
      for (int r = 0; r < kRows; ++r)
        columns[r] = static_cast<const float*>(block_.values) + (key * stride) + first + r;
      add_outer_product(sums, columns, 0, probabilities + (key * kWidth));
    }
    TAPER_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TAPER_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* const sum = stored + (r * kWidth) + (v * kLanes);
        store(hn::MulAdd(load(sum), rescales_[v], sums[r][v]), sum);
      }
    }
  }

  QueryPanel panel_;
  KeyBlock block_;
  V running_max_[kVectors];
  V rescales_[kVectors];
};

template <typename Action>
HWY_INLINE void with_attender(const QueryPanel& panel, const KeyBlock& block,
                              const Action& action) {
  with_constant<kPanelVectors>((panel.count + kLanes - 1) / kLanes, [&](auto vectors) HWY_ATTR {
    action(Attender<decltype(vectors)::value>(panel, block));
  });
}

void attend_many(const QueryPanel& panel, const KeyBlock& block) {
  with_attender(panel, block, [](auto attender) HWY_ATTR { attender.run(); });
}

void weigh_many(const QueryPanel& panel, const KeyBlock& block) {
  with_attender(panel, block, [](auto attender) HWY_ATTR { attender.weigh(); });
}

void divide_sums(const QueryPanel& panel, bool safe) {
  const int64_t width = round_up(panel.count, kLanes);
  float* const end = panel.sums + (panel.value_dim * width);
  for (int64_t lane = 0; lane < width; lane += kLanes) {
    const V factor = reciprocal(load(panel.denominators + lane), safe);
    for (float* at = panel.sums + lane; at < end; at += width) store(load(at) * factor, at);
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(attend_many);
HWY_EXPORT(weigh_many);
HWY_EXPORT(divide_sums);

void attend_block(const QueryPanel& panel, const KeyBlock& block) {
  HWY_DYNAMIC_DISPATCH(attend_many)(panel, block);
}

void weigh_scores(const QueryPanel& panel, const KeyBlock& block) {
  HWY_DYNAMIC_DISPATCH(weigh_many)(panel, block);
}

void finish_panel(const QueryPanel& panel, bool safe) {
  HWY_DYNAMIC_DISPATCH(divide_sums)(panel, safe);
}

}  // namespace taper::cpu
#endif
