#include "quantize/recipe.h"

#include <algorithm>

#include "base/cancellation.h"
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
    : packing{4, backend != "xnnpack", backend == "portable"}, is_xnnpack(backend == "xnnpack") {}

Treatment treat(const Weight& weight, const Tensor& matrix, const InputModel& inputs,
                WeightFormat narrowest, const Target& target, ThreadPool& pool) {
  poll_cancellation();
  const bool takes_groups = !weight.has_filter() && weight.columns % kGroupColumns == 0;
  Grid by_row;
  // XNNPACK counts a bias in int32 steps of the filter's scale, and a dead channel's would
  // overflow. So small a channel is lost in the int8 of the output anyway.
  if (target.is_xnnpack && weight.has_filter())
    by_row.smallest_scale = largest_magnitude(matrix.values<float>()) / INT8_MAX / 1024;
  RoundedWeights bytes = round_weights(matrix, by_row, inputs, pool);
  if (takes_groups && !target.is_xnnpack && bytes.noise > kNoiseOfOutliers) {
    RoundedWeights grouped = round_weights(matrix, {.has_groups = true}, inputs, pool);
    if (grouped.noise < bytes.noise / 2) bytes = std::move(grouped);
  }
  Treatment treatment{.int8 = std::move(bytes)};
  if (takes_groups && narrowest == WeightFormat::Int4) {
    // A stack of matrices is stored as one lookup, which takes only these nibbles.
    const prim::Unpack packing =
        weight.has(Layer::Batched) ? prim::Unpack{4, true} : target.packing;
    treatment.int4 = round_weights(matrix, {packing, true}, inputs, pool);
  }
  treatment.format = narrowest_format(weight, treatment, target);
  release_sources(*weight.layers[0].graph, weight.layers[0].weight());
  return treatment;
}

WeightFormat narrowest_format(const Weight& weight, const Treatment& treatment,
                              const Target& target) {
  if (target.is_xnnpack && weight.has_filter()) return WeightFormat::Original;
  return treatment.int4 ? WeightFormat::Int4 : WeightFormat::Int8;
}

Tensor smoothed(const Tensor& matrix, const std::vector<float>& smoothing) {
  if (smoothing.empty()) return matrix;
  Tensor result(DType::Float32, matrix.shape());
  const std::span<const float> values = matrix.values<float>();
  for (size_t first = 0; first < values.size(); first += smoothing.size()) {
    std::ranges::transform(smoothing, values.subspan(first),
                           static_cast<float*>(result.mutable_data()) + first, std::multiplies());
  }
  return result;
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
