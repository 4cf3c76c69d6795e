// Chooses the integers and scales that stand for a matrix of weights.
#pragma once

#include "base/thread_pool.h"
#include "graph/primitives.h"

namespace taper {

/// Columns in a group of 4-bit weights. XNNPACK takes no fewer.
inline constexpr int64_t kGroupColumns = 32;

struct RoundedWeights {
  Tensor integers;
  Tensor scales;  ///< Positive, and [rows, groups].
};

// Each takes a contiguous float32 matrix of finite numbers, and has zero points of 0.

/// int8, with a float32 scale for each row.
RoundedWeights round_to_bytes(const Tensor& matrix, ThreadPool& pool);
/// Bytes for `packing`, with a bfloat16 scale for each group.
RoundedWeights round_to_nibbles(const Tensor& matrix, const prim::Unpack& packing,
                                ThreadPool& pool);

}  // namespace taper
