#include "tools/bench/results/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/check.h"
#include "tools/bench/results/noise.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

/// Of any false regression in a table.
constexpr double kFalseAlarmChance = 0.01;
/// Of taking an entry that changed by the threshold for the same.
constexpr double kFalseCalmChance = 0.05;

std::map<std::string, const Result*> by_id(const Results& results, std::string_view role) {
  std::map<std::string, const Result*> index;
  for (const Result& result : results.entries) {
    require(index.emplace(result.id, &result).second, "{} has '{}' twice, so it cannot be paired",
            role, text::printable(result.name));
  }
  return index;
}

/// Gives verdicts on the pairs of figures in one table.
class Judge {
 public:
  Judge(const Results& base, const Results& current, const Comparison& table)
      : threshold_(table.threshold),
        base_variance_(typical_variance(base, table.metric)),
        new_variance_(typical_variance(current, table.metric)),
        difference_(kFalseAlarmChance / std::max<double>(table.pairs, 1)) {}

  void decide(Change& change, Estimate before, Estimate after) {
    // In a long table, some entry's few repetitions agree by luck. Entries take turns on the
    // machine, so the others show how noisy it was.
    before.variance = std::max(before.variance, base_variance_);
    after.variance = std::max(after.variance, new_variance_);

    const double ratio = after.center == before.center ? 1 : after.center / before.center;
    const bool rose = ratio >= 1;
    const double margin =
        std::min(difference_.margin(before, after),
                 rose ? separation_margin(before, after) : separation_margin(after, before));
    change.change = ratio - 1;
    change.noise = std::abs(std::expm1(rose ? margin : -margin));
    if (std::abs(change.change) > threshold_ && std::abs(change.change) > change.noise) {
      change.verdict = rose ? Change::Worse : Change::Better;
      return;
    }
    const double doubt = std::exp(equivalence_.margin(before, after));
    const bool is_bounded = (ratio * doubt) - 1 <= threshold_ && 1 - (ratio / doubt) <= threshold_;
    change.verdict = is_bounded ? Change::Same : Change::Noisy;
  }

 private:
  double threshold_;
  double base_variance_;
  double new_variance_;
  TTest difference_;
  TTest equivalence_{kFalseCalmChance};
};

std::optional<double> center_of(const Result* result, Metric metric) {
  if (result == nullptr || !(*result)[metric]) return std::nullopt;
  return estimate_of(*(*result)[metric]).center;
}

Change::Verdict unpaired_verdict(const Result* old, const Result& now, Metric metric) {
  const bool was_failing = old != nullptr && old->failure;
  if (now.failure) return was_failing ? Change::StillFailing : Change::Failed;
  if (was_failing) return Change::Fixed;
  if (old == nullptr || now[metric]) return Change::Added;
  return (*old)[metric] ? Change::Missing : Change::Unmeasured;
}

}  // namespace

std::string Comparison::summary() const {
  std::map<Change::Verdict, int64_t> counts;
  for (const Change& change : changes) ++counts[change.verdict];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [verdict, count] : counts)
    parts.push_back(fmt::format("{} {}", count, kVerdictNames.at(verdict)));
  return fmt::format("{}. A change in {} must exceed both {:g}% and the noise.",
                     parts.empty() ? "No entries" : fmt::to_string(fmt::join(parts, ", ")),
                     kMetricNames.at(static_cast<size_t>(metric)), 100 * threshold);
}

Comparison compare(const Results& base, const Results& current, Metric metric, double threshold) {
  const auto before = by_id(base, "BASE");
  const auto after = by_id(current, "NEW");
  Comparison comparison{base.commit, current.commit, metric, threshold};
  comparison.pairs = std::ranges::count_if(after, [&](const auto& entry) {
    const auto counts = [&](const Result& result) { return result[metric] || result.failure; };
    return before.contains(entry.first) && counts(*before.at(entry.first)) && counts(*entry.second);
  });
  const auto warn = [&](const std::string& warning) {
    if (std::ranges::count(comparison.warnings, warning) == 0)
      comparison.warnings.push_back(warning);
  };
  Judge judge(base, current, comparison);
  for (const Result& now : current.entries) {
    const Result* old = before.contains(now.id) ? before.at(now.id) : nullptr;
    Change change{now.id, now.name, Change::Same, center_of(old, metric), center_of(&now, metric)};
    if (old != nullptr && change.is_paired()) {
      judge.decide(change, estimate_of(*(*old)[metric]), estimate_of(*now[metric]));
      if (std::min((*old)[metric]->count, now[metric]->count) == 1)
        warn("one repetition does not show the noise, so only a tenfold change is called on it");
      if (old->machine != now.machine)
        warn(fmt::format("the machines differ: {} and {}", old->machine, now.machine));
    } else {
      change.verdict = unpaired_verdict(old, now, metric);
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
    warn(fmt::format("the new run lacks {} of the entries, which are not judged", count));
  std::ranges::stable_sort(comparison.changes, {}, [](const Change& change) {
    return std::pair(change.verdict, -std::abs(change.change));
  });
  return comparison;
}

}  // namespace taper::bench
