// Flash attention, with vectors that run across queries. Keys and values are then read where they
// lie, and a softmax never combines the lanes of a vector.
#pragma once

#include <cstdint>
#include <span>

#include "taper/tensor.h"

namespace taper::cpu {

/// Up to a panel of queries, and their online softmax. Each array has rows of whole vectors, with
/// a lane for each query.
struct QueryPanel {
  int64_t count;
  int64_t head_dim;
  int64_t value_dim;
  float* queries;  ///< `head_dim` rows.
  float* sums;     ///< `value_dim` rows: the values, weighted by exp(score - running max).
  float* running_max;
  float* denominators;
};

/// Neighboring keys, with their values.
struct KeyBlock {
  int64_t count;
  DType dtype;  ///< Of both. Only `attend_singles` takes float16 and bfloat16.
  const void* keys;
  int64_t key_stride;
  const void* values;
  int64_t value_stride;
  float scale;
  int64_t mask_stride;
  /// Whether each key has adjacent entries for the queries, rather than one for them all.
  bool mask_varies;
  // Only the kernels for a panel read these two.
  const float* mask = nullptr;  ///< Or null.
  float* scores = nullptr;      ///< Scratch, with a row for each key.
};

/// Accumulates a block into the panel's sums.
void attend_block(const QueryPanel& panel, const KeyBlock& block);
/// The part of that between its two products. Turns those of queries and keys, in `block.scores`
/// and scaled already, into the weights of the values, and rescales the panel's sums to match.
void weigh_scores(const QueryPanel& panel, const KeyBlock& block);
/// Divides the sums by the softmax's denominators. If `safe`, a fully masked row gets zeros.
void finish_panel(const QueryPanel& panel, bool safe);

/// A query that has no panel, as in decoding. Vectors then run along the head dimension.
struct SingleQuery {
  const float* query;
  const float* mask;  ///< Its entry for the block's first key, or null.
  float* softmax;     ///< The running max, the denominator, and then the sums of the values.
};

inline constexpr int64_t kSoftmaxFloats = 2;
/// The most queries, and the most keys, that `attend_singles` takes.
inline constexpr int64_t kSingleQueries = 3;
inline constexpr int64_t kSingleQueryKeys = 64;

/// Accumulates a block into each query's softmax, and prefetches the keys that follow it.
void attend_singles(std::span<const SingleQuery> queries, int64_t head_dim, int64_t value_dim,
                    const KeyBlock& block);
/// One query's result, from its softmaxes over `count` ranges of keys, which lie `stride` apart.
void merge_softmaxes(const float* softmaxes, int64_t count, int64_t stride, bool safe,
                     std::span<float> out);

}  // namespace taper::cpu
