// Chooses the integers and scales that stand for a matrix of weights.
#pragma once

#include <optional>

#include "base/thread_pool.h"
#include "graph/primitives.h"

namespace taper {

/// Columns that share a scale, where a row has several. XNNPACK takes no fewer.
inline constexpr int64_t kGroupColumns = 32;

/// The values that a weight can take.
struct Grid {
  /// For 4 bits. Without it, they are int8.
  std::optional<prim::Unpack> packing = {};
  /// A bfloat16 scale for each group, and else a float32 for each row.
  bool has_groups = false;
  /// For the scale of a row.
  float smallest_scale = 0;
};

/// How some neighboring columns can make up for each other's errors. They are rounded from the
/// last in `columns` to the first.
struct Feedback {
  Dims columns;
  /// A square. For j > k, element [k, j] is the share of column j's error that column k takes on.
  /// Element [k, k] is the mean square of the part of input k that the lower ones do not predict.
  std::vector<float> shares;
};

/// What is known of a layer's inputs.
struct InputModel {
  /// The mean square of each, which is positive.
  std::vector<float> energy;
  /// Either none, or they cover all columns.
  std::vector<Feedback> feedback = {};
  /// Empty unless the layer's bias can be corrected.
  std::vector<float> mean = {};
};

struct RoundedWeights {
  Grid grid;
  Tensor integers;  ///< int8, or bytes for the packing. The zero point is 0.
  Tensor scales;    ///< [rows, groups]. Only those of uneven levels may be negative.
  /// What to add to the bias, so that the mean of each output stays. It may be empty.
  std::vector<float> bias_correction = {};
  /// The expected square of the change in the layer's outputs, over that of the outputs.
  double noise = 0;

  int64_t byte_count() const { return integers.byte_count() + scales.byte_count(); }
};

float largest_magnitude(std::span<const float> values);

/// Takes a contiguous float32 matrix of finite numbers.
RoundedWeights round_weights(const Tensor& matrix, const Grid& grid, const InputModel& inputs,
                             ThreadPool& pool);

}  // namespace taper
