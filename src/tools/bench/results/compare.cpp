#include "tools/bench/results/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "base/check.h"
#include "base/statistics.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

constexpr double kFalseAlarmChance = 0.01;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::map<std::string, const Result*> by_id(const Results& results, std::string_view role) {
  std::map<std::string, const Result*> index;
  for (const Result& result : results.entries) {
    require(index.emplace(result.id, &result).second, "{} has '{}' twice, so it cannot be paired",
            role, text::printable(result.name));
  }
  return index;
}

/// Where a figure lies, and how well that is known.
struct Estimate {
  double center;
  double variance = 0;  ///< Of the center.
  double degrees_of_freedom = kInfinity;
};

/// A shared machine makes a few repetitions wild, either way. So this is the mean of the middle
/// three fifths, with its variance as in Yuen's test.
Estimate estimate_of(const Figure& figure) {
  if (figure.count <= 1) return {figure.mean, figure.count == 0 ? 0 : kInfinity};
  const auto count = static_cast<double>(figure.count);
  if (figure.samples.empty())
    return {figure.mean, std::pow(figure.deviation, 2) / count, count - 1};

  std::vector<double> samples = figure.samples;
  std::ranges::sort(samples);
  const int64_t cut = figure.count / 5;
  const Statistics middle = statistics_of({samples.begin() + cut, samples.end() - cut});
  for (double& sample : samples) sample = std::clamp(sample, middle.min, middle.max);
  const double squares = std::pow(statistics_of(samples).deviation, 2) * (count - 1);
  const auto kept = static_cast<double>(middle.count);
  return {middle.mean, squares / (kept * (kept - 1)), kept - 1};
}

/// How far apart chance alone may put two estimates.
double margin_between(const Estimate& a, const Estimate& b, double chance) {
  const double total = a.variance + b.variance;
  if (total == 0 || total == kInfinity) return total;
  const auto term = [&](const Estimate& e) {
    return std::pow(e.variance / total, 2) / e.degrees_of_freedom;
  };
  return critical_t(chance, 1 / (term(a) + term(b))) * std::sqrt(total);
}

void judge(Change& change, const Estimate& before, const Estimate& after, double threshold,
           double chance) {
  const auto share = [&](double amount) { return amount == 0 ? 0 : amount / before.center; };
  change.change = share(after.center - before.center);
  const double margin = margin_between(before, after, chance);
  change.noise = share(margin);
  if (std::abs(change.change) <= threshold) return;
  change.verdict = std::abs(after.center - before.center) <= margin ? Change::Noisy
                   : change.change > 0                              ? Change::Worse
                                                                    : Change::Better;
}

std::optional<double> center_of(const Result* result, Metric metric) {
  if (result == nullptr || !(*result)[metric]) return std::nullopt;
  return estimate_of(*(*result)[metric]).center;
}

}  // namespace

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

Comparison compare(const Results& base, const Results& current, Metric metric, double threshold) {
  const auto before = by_id(base, "BASE");
  const auto after = by_id(current, "NEW");
  const int64_t pairs = std::ranges::count_if(after, [&](const auto& entry) {
    const auto counts = [&](const Result& result) { return result[metric] || result.failure; };
    return before.contains(entry.first) && counts(*before.at(entry.first)) && counts(*entry.second);
  });
  require(pairs > 0, "no id has its {} in both files, so there is nothing to compare",
          kMetricNames.at(static_cast<size_t>(metric)));

  Comparison comparison{base.commit, current.commit, metric, threshold};
  const auto warn = [&](const std::string& warning) {
    if (std::ranges::count(comparison.warnings, warning) == 0)
      comparison.warnings.push_back(warning);
  };
  for (const Result& now : current.entries) {
    const Result* old = before.contains(now.id) ? before.at(now.id) : nullptr;
    Change change{now.id, now.name, Change::Same, center_of(old, metric), center_of(&now, metric)};
    if (now.failure) {
      change.verdict = old != nullptr && old->failure ? Change::StillFailing : Change::Failed;
    } else if (!change.before || !change.after) {
      change.verdict = change.after ? Change::Added : Change::Missing;
    } else {
      judge(change, estimate_of(*(*old)[metric]), estimate_of(*now[metric]), threshold,
            kFalseAlarmChance / static_cast<double>(pairs));
      if (std::min((*old)[metric]->count, now[metric]->count) == 1)
        warn("one repetition does not show the noise, so no change is called on it");
      if (old->machine != now.machine)
        warn(fmt::format("the machines differ: {} and {}", old->machine, now.machine));
    }
    comparison.changes.push_back(std::move(change));
  }
  for (const Result& old : base.entries) {
    if (!after.contains(old.id))
      comparison.changes.push_back({old.id, old.name, Change::Missing, center_of(&old, metric)});
  }
  if (const int64_t count =
          std::ranges::count(comparison.changes, Change::Missing, &Change::verdict);
      count > 0)
    warn(fmt::format("NEW lacks {} of the entries, which are not judged", count));
  std::ranges::stable_sort(comparison.changes, {}, [](const Change& change) {
    return std::pair(change.verdict, -std::abs(change.change));
  });
  return comparison;
}

}  // namespace taper::bench
