#include "quantize/input_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/elements.h"
#include "base/integers.h"
#include "graph/evaluate.h"

namespace taper {
namespace {

float dot_product(const float* a, const float* b, int64_t count) {
  constexpr int64_t kLanes = 16;  // Separate sums, which need not be added in order.
  std::array<float, kLanes> sums{};
  int64_t k = 0;
  for (; k + kLanes <= count; k += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  }
  return std::transform_reduce(a + k, a + count, b + k, std::reduce(sums.begin(), sums.end()));
}

/// Turns a symmetric matrix into `Feedback::shares`, by way of its Cholesky factor. False unless it
/// is positive definite.
bool factor_into_shares(std::vector<float>& square, int64_t width) {
  for (int64_t j = 0; j < width; ++j) {
    float* row = &square[j * width];
    for (int64_t k = 0; k < j; ++k) {
      const float* above = &square[k * width];
      row[k] = (row[k] - dot_product(row, above, k)) / above[k];
    }
    row[j] = std::sqrt(row[j] - dot_product(row, row, j));
    if (!std::isnormal(row[j])) return false;
  }
  for (int64_t k = 0; k < width; ++k) {
    float& pivot = square[k * (width + 1)];
    for (int64_t j = k + 1; j < width; ++j)
      square[(k * width) + j] = square[(j * width) + k] / pivot;
    pivot *= pivot;
  }
  return true;
}

/// The largest inputs are rounded first, while many others can still make up for them.
/// `product(a, b)` is the mean product of two of the columns, and `energy` replaces it for a == b.
std::optional<Feedback> feedback_for(int64_t first, int64_t width, const std::vector<float>& energy,
                                     const auto& product) {
  Feedback feedback{Dims(width), std::vector<float>(width * width)};
  std::iota(feedback.columns.begin(), feedback.columns.end(), first);
  std::ranges::stable_sort(feedback.columns, {}, [&](int64_t column) { return energy[column]; });
  for (int64_t j = 0; j < width; ++j) {
    const int64_t column = feedback.columns[j];
    for (int64_t k = 0; k < j; ++k)
      feedback.shares[(j * width) + k] = product(column, feedback.columns[k]);
    feedback.shares[j * (width + 1)] = energy[column];
  }
  if (!factor_into_shares(feedback.shares, width)) return std::nullopt;
  return feedback;
}

/// Of those that are positive, or 0.
float median_of(std::vector<float> values) {
  std::erase_if(values, [](float x) { return x <= 0; });
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Neighboring pixels are alike, and most activations leave a positive mean. So errors that cancel
/// within a window, and then between channels, do less harm.
InputModel guess_windows(const Weight& weight, const prim::Convolution& op, ThreadPool& pool) {
  // Beside a variance of 1. A normal value has such a mean after a ReLU.
  constexpr float kSquaredMean = 0.5F;
  constexpr float kNeighborLikeness = 0.8F;
  constexpr float kDamping = 0.05F;
  constexpr int64_t kWidest = 256;
  int64_t taps = 1;
  for (const prim::Window& window : op.windows) taps *= window.size;
  const auto product = [&](int64_t a, int64_t b) {
    if (a / taps != b / taps) return kSquaredMean;
    int64_t distance = 0;
    for (const prim::Window& window : op.windows | std::views::reverse) {
      distance += std::abs((a % window.size) - (b % window.size)) * window.dilation;
      a /= window.size;
      b /= window.size;
    }
    return kSquaredMean + std::pow(kNeighborLikeness, static_cast<float>(distance));
  };
  InputModel inputs{std::vector<float>(weight.columns, 1 + kSquaredMean + kDamping)};
  const int64_t width = taps <= kWidest ? kWidest / taps * taps : kWidest;
  inputs.feedback.resize(ceil_div(weight.columns, width));
  pool.for_each(std::ssize(inputs.feedback), [&](int64_t k, int /*thread*/) {
    const int64_t first = k * width;
    inputs.feedback[k] =
        feedback_for(first, std::min(width, weight.columns - first), inputs.energy, product)
            .value();
  });
  return inputs;
}

/// A norm's gain and shift say how large each input is.
InputModel guess_after_norm(const Layer& layer, InputModel inputs) {
  const auto operand = [&](size_t k) {
    return widen<float>(evaluate_constant(*layer.graph, (*layer.graph)[*layer.norm].operands[k]));
  };
  std::vector<float> energy = operand(1);
  std::ranges::transform(energy, operand(2), energy.begin(),
                         [](float gain, float shift) { return (gain * gain) + (shift * shift); });
  const float mean = std::reduce(energy.begin(), energy.end()) / static_cast<float>(energy.size());
  if (!std::isnormal(mean)) return inputs;
  // A small gain may only be taming a large input, so no column counts for nothing.
  for (size_t k = 0; k < energy.size(); ++k) inputs.energy[k] += energy[k] / mean;
  return inputs;
}

}  // namespace

std::optional<InputModel> model_inputs(const Moments& moments, const std::vector<float>& smoothing,
                                       bool has_bias, ThreadPool& pool) {
  const auto rows = static_cast<float>(moments.rows);
  const size_t columns = moments.sums.size();
  std::vector<float> units(columns, 1);
  std::ranges::transform(smoothing, units.begin(), [](float factor) { return 1 / factor; });
  InputModel inputs{moments.mean_squares()};
  std::vector<float> mean(columns);
  for (size_t k = 0; k < columns; ++k) {
    inputs.energy[k] *= units[k] * units[k];
    if (!std::isfinite(inputs.energy[k])) return std::nullopt;
    // The mean of a few rows is mostly those rows' own.
    if (has_bias) mean[k] = static_cast<float>(moments.sums[k] / (rows + 2)) * units[k];
  }
  const float median = median_of(inputs.energy);
  if (!std::isnormal(median)) return std::nullopt;

  // Few rows show likenesses that are only chance, and miss inputs that are seldom set. The floor
  // goes by the median, since a transformer has inputs that are thousands of times the others.
  const float damping = 0.01F + (0.5F * static_cast<float>(moments.blocks[0].width) / rows);
  for (size_t k = 0; k < columns; ++k) {
    const float energy = inputs.energy[k];
    inputs.energy[k] = (std::max(energy - (mean[k] * mean[k]), 0.0F) * (1 + damping)) +
                       (1e-3F * energy) + (0.3F * damping * median);
  }
  std::vector<std::optional<Feedback>> feedback(moments.blocks.size());
  pool.for_each(std::ssize(feedback), [&](int64_t k, int /*thread*/) {
    const Moments::Block& block = moments.blocks[k];
    feedback[k] = feedback_for(block.first, block.width, inputs.energy, [&](int64_t a, int64_t b) {
      const float sum = block.products[((a - block.first) * block.width) + b - block.first];
      return (sum / rows * units[a] * units[b]) - (mean[a] * mean[b]);
    });
  });
  if (std::ranges::all_of(feedback, &std::optional<Feedback>::has_value)) {
    for (std::optional<Feedback>& each : feedback) inputs.feedback.push_back(std::move(*each));
  }
  if (has_bias) inputs.mean = std::move(mean);
  return inputs;
}

InputModel guess_inputs(const Weight& weight, ThreadPool& pool) {
  const Layer& layer = weight.layers[0];
  if (const auto* op = layer.node().op.as<prim::Convolution>())
    return guess_windows(weight, *op, pool);
  InputModel inputs{std::vector<float>(weight.columns, 1)};
  return layer.norm ? guess_after_norm(layer, std::move(inputs)) : inputs;
}

}  // namespace taper
