#include "quantize/recipe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/cancellation.h"
#include "base/elements.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

/// One scale for a row of normal weights changes an output by under 1%. Outliers make that more.
constexpr double kNoiseOfOutliers = 0.02 * 0.02;
/// float16 has 11 significant bits.
constexpr double kNoiseOfHalves = 0x1p-22 / 6;

}  // namespace

const RoundedWeights* Treatment::rounded(WeightFormat as) const {
  if (as == WeightFormat::Int4 && int4) return &*int4;
  return as == WeightFormat::Int8 && int8 ? &*int8 : nullptr;
}

// Each writer finds the bytes as it stores them. No delegate has uneven levels.
Target::Target(const std::string& backend)
    : packing{4, backend != "xnnpack", false}, is_xnnpack(backend == "xnnpack") {}

Treatment treat(const Weight& weight, const Tensor& matrix, const InputModel& inputs,
                WeightFormat narrowest, const Target& target, ThreadPool& pool) {
  poll_cancellation();
  const bool takes_groups = !weight.has_filter() && weight.columns % kGroupColumns == 0;
  RoundedWeights bytes = round_weights(matrix, {}, inputs, pool);
  if (takes_groups && !target.is_xnnpack && bytes.noise > kNoiseOfOutliers) {
    RoundedWeights grouped = round_weights(matrix, {.has_groups = true}, inputs, pool);
    if (grouped.noise < bytes.noise / 2) bytes = std::move(grouped);
  }
  Treatment treatment{.format = WeightFormat::Int8, .int8 = std::move(bytes)};
  if (takes_groups && narrowest == WeightFormat::Int4) {
    treatment.format = WeightFormat::Int4;
    treatment.int4 = round_weights(matrix, {target.packing, true}, inputs, pool);
  }
  release_sources(*weight.layers[0].graph, weight.layers[0].weight());
  return treatment;
}

InputModel guess_inputs(const Weight& weight) {
  InputModel inputs{std::vector<float>(weight.columns, 1)};
  const Layer& layer = weight.layers[0];
  if (!layer.norm) return inputs;
  const auto operand = [&](size_t k) {
    return widen<float>(evaluate_constant(*layer.graph, (*layer.graph)[*layer.norm].operands[k]));
  };
  std::vector<float> energy = operand(1);
  std::ranges::transform(energy, operand(2), energy.begin(),
                         [](float gain, float shift) { return (gain * gain) + (shift * shift); });
  const float mean = std::reduce(energy.begin(), energy.end()) / static_cast<float>(energy.size());
  if (!std::isnormal(mean)) return inputs;
  // A small gain may only be taming a large input, so no column counts for nothing.
  for (int64_t k = 0; k < weight.columns; ++k) inputs.energy[k] += energy[k] / mean;
  return inputs;
}

int64_t byte_count(const Weight& weight, const Treatment& treatment, WeightFormat format) {
  if (const RoundedWeights* rounded = treatment.rounded(format)) return rounded->byte_count();
  return format == WeightFormat::Half ? 2 * weight.rows * weight.columns : weight.stored_bytes;
}

double noise_of(const Treatment& treatment, WeightFormat format) {
  if (const RoundedWeights* rounded = treatment.rounded(format)) return rounded->noise;
  return format == WeightFormat::Half ? kNoiseOfHalves : 0;
}

}  // namespace taper
