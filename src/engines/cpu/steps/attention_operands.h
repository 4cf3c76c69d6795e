// What the two ways to run attention share: where its operands lie, and what its mask hides.
#pragma once

#include <optional>

#include "engines/cpu/fusion.h"
#include "engines/cpu/kernels/attention.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

/// Up to this many queries would leave most lanes of a vector idle.
inline constexpr int64_t kFewQueries = 4;

/// What a mask does to the keys, for one query or for several.
struct VisibleKeys {
  Interval any;    ///< It hides every key outside of these, from each query.
  Interval plain;  ///< It is zero for these, for each query.

  /// For the queries of both.
  VisibleKeys with(const VisibleKeys& other) const;
  bool needs_mask(Interval keys) const { return keys.begin < plain.begin || keys.end > plain.end; }
};

/// One head's matrix, in a tensor [batch, heads, rows, columns].
struct Head {
  float* data;
  int64_t stride;

  float* row(int64_t index) const { return data + (index * stride); }
};

/// A `head` counts the query heads of the whole batch. A group is those that share their keys.
struct AttentionOperands {
  prim::Attention op;
  Place q;
  Place k;
  Place v;
  /// Broadcast to the scores. There is none if it is all zeros.
  std::optional<Place> mask;
  /// The `VisibleKeys` of each row of the mask. One step finds them for all layers.
  std::optional<Place> visible;
  Place output;

  AttentionOperands(Planner& planner, const prim::Attention& attention, const Group& group);

  int64_t groups() const { return k.shape()[0] * k.shape()[1]; }
  int64_t group_size() const { return q.shape()[1] / k.shape()[1]; }
  int64_t queries() const { return q.shape()[2]; }
  int64_t head_dim() const { return q.shape()[3]; }
  int64_t keys() const { return k.shape()[2]; }
  int64_t value_dim() const { return v.shape()[3]; }

  Head matrix(const Frame& frame, const Place& place, int64_t head) const {
    return {reinterpret_cast<float*>(start(frame, place, head)), place.strides()[2]};
  }
  VisibleKeys visible_to(const Frame& frame, int64_t head, Interval some_queries) const;
  /// Some keys and values of a group, with no mask.
  KeyBlock key_block(const Frame& frame, int64_t group, Interval some_keys) const;
  /// The mask's entry for this score.
  const float* mask_at(const Frame& frame, int64_t head, int64_t query, int64_t key) const;

 private:
  std::byte* start(const Frame& frame, const Place& place, int64_t head) const;
};

/// For at most `kFewQueries` queries.
void add_decoding_attention(Planner& planner, const std::string& name, const AttentionOperands& in);

}  // namespace taper::cpu
