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
  DType dtype;  ///< Of both. Only `attend_single` takes float16 and bfloat16.
  const void* keys;
  int64_t key_stride;
  const void* values;
  int64_t value_stride;
  float scale;
  const float* mask;  ///< Or null.
  int64_t mask_stride;
  /// Whether each key has adjacent entries for the queries, rather than one for them all.
  bool mask_varies;
  float* scores;  ///< Scratch, with a row for each key.
};

/// The block's count, less the last keys if the mask hides them from all of the panel's queries.
int64_t count_visible(const QueryPanel& panel, const KeyBlock& block);
/// Accumulates a block into the panel's sums.
void attend_block(const QueryPanel& panel, const KeyBlock& block);
/// The part of that between its two products. Turns those of queries and keys, in `block.scores`
/// and scaled already, into the weights of the values, and rescales the panel's sums to match.
void weigh_scores(const QueryPanel& panel, const KeyBlock& block);
/// Divides the sums by the softmax's denominators. If `safe`, a fully masked row gets zeros.
void finish_panel(const QueryPanel& panel, bool safe);

/// Attention for one query, as in decoding. Vectors run along the head dimension. A key that is
/// masked out is not read. `block.scores` needs only a float for each key.
void attend_single(std::span<const float> query, const KeyBlock& block, bool safe,
                   std::span<float> out);

}  // namespace taper::cpu
