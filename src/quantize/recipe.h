// What becomes of each weight.
#pragma once

#include "quantize/layers.h"
#include "quantize/round_weights.h"

namespace taper {

/// From the smallest to the most exact.
enum class WeightFormat : uint8_t { Int4, Int8, Half, Original };

/// The forms that one weight can take, and the one that is chosen.
struct Treatment {
  WeightFormat format = WeightFormat::Original;
  std::optional<RoundedWeights> int4 = {};
  std::optional<RoundedWeights> int8 = {};
  Tensor half = {};  ///< float16. It is made only once that format is chosen.
  /// Empty, or a factor for each column, by which the norm before its layers is divided. The
  /// other forms include it.
  std::vector<float> smoothing = {};

  /// Null for floats.
  const RoundedWeights* rounded(WeightFormat as) const;
  const RoundedWeights* rounded() const { return rounded(format); }
};

/// A treatment for each weight.
using Recipe = std::vector<Treatment>;

/// What the backend's kernels and files take.
struct Target {
  explicit Target(const std::string& backend);

  prim::Unpack packing;
  /// It has no int8 in groups and no 16-bit weights, and its fast kernels take int8 inputs.
  bool is_xnnpack;
};

/// Rounds a weight, whose `matrix` is already smoothed, to int8. If `narrowest` is `Int4`, and the
/// weight can take that, it does so too. The narrowest form is chosen.
Treatment treat(const Weight& weight, const Tensor& matrix, const InputModel& inputs,
                WeightFormat narrowest, const Target& target, ThreadPool& pool);

/// XNNPACK would store a filter as floats all the same, unless it has static activations.
WeightFormat narrowest_format(const Weight& weight, const Treatment& treatment,
                              const Target& target);

/// The matrix with its columns scaled, unless `smoothing` is empty.
Tensor smoothed(const Tensor& matrix, const std::vector<float>& smoothing);

int64_t byte_count(const Weight& weight, const Treatment& treatment, WeightFormat format);
/// As `RoundedWeights::noise`.
double noise_of(const Treatment& treatment, WeightFormat format);

}  // namespace taper
