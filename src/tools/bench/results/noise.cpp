#include "tools/bench/results/noise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/statistics.h"

namespace taper::bench {
namespace {

/// Chance is taken not to slow one repetition by this factor. If a stall's chance falls as a power
/// of its length, it is as rare for n repetitions all to be slowed by the nth root.
constexpr double kLongestStall = 10;

/// The value that Student's t exceeds with the given chance, which is below a half.
double critical_t(double chance, double degrees_of_freedom) {
  // With t = sqrt(n) / tan(a), the density of the angle is in proportion to sin(a)^(n - 1).
  constexpr int kSteps = 1 << 14;
  const double n = degrees_of_freedom;
  const double factor =
      std::exp(std::lgamma((n + 1) / 2) - std::lgamma(n / 2)) * std::numbers::inv_sqrtpi;
  const double step = std::numbers::pi / 2 / kSteps;
  double angle = 0;
  for (int k = 0; k < kSteps && chance > 0; ++k) {
    const double mass = factor * std::pow(std::sin(angle + (step / 2)), n - 1) * step;
    angle += step * std::min(chance / mass, 1.0);
    chance -= mass;
  }
  return std::sqrt(n) / std::tan(angle);
}

/// Of the repetitions that are kept, but for the deviation, which is of all, winsorized.
Statistics trimmed(const Figure& figure) {
  if (figure.samples.empty()) {
    // No repetition lies further from the mean, by Samuelson's inequality.
    const double count = std::max<double>(figure.count, 1);
    const double reach = figure.deviation * (count - 1) / std::sqrt(count);
    return {.count = figure.count,
            .mean = figure.mean,
            .deviation = figure.deviation,
            .min = std::max(figure.mean - reach, 0.0),
            .max = figure.mean + reach};
  }
  std::vector<double> samples = figure.samples;
  std::ranges::sort(samples);
  const int64_t cut = figure.count / 5;
  Statistics middle = statistics_of({samples.begin() + cut, samples.end() - cut});
  for (double& sample : samples) sample = std::clamp(sample, middle.min, middle.max);
  middle.deviation = statistics_of(samples).deviation;
  return middle;
}

}  // namespace

Estimate estimate_of(const Figure& figure) {
  const Statistics middle = trimmed(figure);
  Estimate estimate{.center = middle.mean, .count = figure.count, .kept = middle.count};
  if (middle.count < 2 || middle.mean == 0) return estimate;
  estimate.variance =
      std::pow(middle.deviation / middle.mean, 2) * (figure.count - 1) / (middle.count - 1);
  estimate.below = std::log(middle.mean / middle.min);
  estimate.above = std::log(middle.max / middle.mean);
  return estimate;
}

double typical_variance(const Results& results, Metric metric) {
  std::vector<double> variances;
  for (const Result& result : results.entries) {
    if (result[metric] && result[metric]->count > 1)
      variances.push_back(estimate_of(*result[metric]).variance);
  }
  std::ranges::sort(variances);
  return variances.empty() ? 0 : variances[(variances.size() - 1) / 2];
}

double TTest::margin(const Estimate& a, const Estimate& b) {
  if (a.count == 0 || b.count == 0) return 0;
  if (a.count == 1 || b.count == 1) return std::numeric_limits<double>::infinity();
  // Welch's degrees of freedom would fall to those of one side when it alone has an outlier, and
  // hide any change. They guard against a variance that is low by luck, as the typical one does.
  const int64_t freedom = a.kept + b.kept - 2;
  const auto [critical, is_new] = critical_values_.try_emplace(freedom);
  if (is_new) critical->second = critical_t(chance_, freedom);
  return critical->second * std::sqrt((a.variance / a.kept) + (b.variance / b.kept));
}

double separation_margin(const Estimate& lesser, const Estimate& greater) {
  const int64_t kept = std::min(lesser.kept, greater.kept);
  return kept == 0 ? 0 : lesser.above + (std::log(kLongestStall) / kept) + greater.below;
}

}  // namespace taper::bench
