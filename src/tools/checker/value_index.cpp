#include "tools/checker/value_index.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"

namespace taper::checker {
namespace {

/// About a thousand evenly spaced elements of a contiguous value.
Tensor sample_of(const Tensor& value) {
  const int64_t stride = (value.element_count() / 1024) | 1;
  return {TensorView(value.dtype(), value.data(), {value.element_count() / stride}, {stride}),
          value.owner()};
}

}  // namespace

ValueIndex::ValueIndex(const Trace& trace) {
  for (const Step& step : trace.steps) add(trace.block_runs[step.block_run].call, step.value);
}

void ValueIndex::add(size_t call, Tensor value) {
  const StepId step = std::ssize(values_);
  const auto [first, is_new] = by_content_.try_emplace({call, content_hash(value)}, step);
  firsts_.push_back(first->second);
  if (is_new)
    steps_.emplace(Key{call, value.dtype(), value.element_count(), scale_of(value)}, step);
  values_.push_back(std::move(value));
}

std::ranges::subrange<ValueIndex::Steps::const_iterator> ValueIndex::like(size_t call,
                                                                          const Tensor& value,
                                                                          double low,
                                                                          double high) const {
  const auto key = [&](double scale) {
    return Key{call, value.dtype(), value.element_count(), scale};
  };
  return {steps_.lower_bound(key(low)), steps_.upper_bound(key(high))};
}

std::vector<StepId> ValueIndex::find(size_t call, const Tensor& value, double tolerance) const {
  if (like(call, value, 0, INFINITY).empty()) return {};
  const double scale = scale_of(value);
  std::vector<std::pair<double, StepId>> near;
  for (const auto& [key, step] :
       like(call, value, scale * (1 - (2 * tolerance)), scale * (1 + (2 * tolerance)))) {
    const double error = error_up_to(value, values_[step], std::get<double>(key), tolerance);
    if (error <= tolerance) near.emplace_back(error, step);
  }
  std::ranges::sort(near);
  std::vector<StepId> steps(near.size());
  std::ranges::transform(near, steps.begin(), &std::pair<double, StepId>::second);
  return steps;
}

StepId ValueIndex::nearest(size_t call, const Tensor& value, Tolerance tolerance) const {
  if (!tolerance.is_by_norm || !is_float(value.dtype())) {
    const std::vector<StepId> near = find(call, value, tolerance.limit);
    return near.empty() ? kNoStep : near[0];
  }
  // A norm bounds no element, and so not the scale. Samples rule out most candidates instead.
  std::multimap<double, StepId> sampled;
  for (const auto& [key, step] : like(call, value, 0, INFINITY))
    sampled.emplace(difference(sample_of(value), sample_of(values_[step]), tolerance).error, step);
  std::pair best(tolerance.limit, kNoStep);
  for (const auto& [estimate, step] : sampled) {
    if (estimate > 2 * best.first) break;
    const double error = difference(value, shaped_like(values_[step], value), tolerance).error;
    if (error < best.first) best = {error, step};
  }
  return best.second;
}

Tensor shaped_like(const Tensor& value, const Tensor& model) {
  return {TensorView(value.dtype(), value.data(), model.shape()), value.owner()};
}

}  // namespace taper::checker
