// Did anything get slower?
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/results/results.h"

namespace taper::bench {

struct Change {
  /// In the order of a table. `Noisy` is neither a change nor shown to be within the threshold.
  enum Verdict : uint8_t {
    Failed,
    Worse,
    Better,
    Fixed,
    StillFailing,
    Noisy,
    Same,
    Added,
    Missing,
    Unmeasured
  };

  std::string id;
  std::string name;
  Verdict verdict = Same;
  std::optional<double> before = {};
  std::optional<double> after = {};
  // As fractions of `before`, if there are both. The noise is the most that chance explains, in the
  // direction of the change. Either may be infinite.
  double change = 0;
  double noise = 0;

  bool is_paired() const { return before && after; }
};

inline constexpr std::array kVerdictNames = {"failed",        "regressed",    "improved", "fixed",
                                             "still failing", "within noise", "same",     "new",
                                             "missing",       "not measured"};

struct Comparison {
  std::string base_commit;
  std::string new_commit;
  Metric metric;
  double threshold;
  /// How many entries have a figure or a failure in both runs.
  int64_t pairs = 0;
  std::vector<Change> changes = {};
  std::vector<std::string> warnings = {};

  bool has_regression() const { return !changes.empty() && changes[0].verdict <= Change::Worse; }
  /// The count of each verdict, and the rule.
  std::string summary() const;
};

/// Pairs entries by id, and throws if either run repeats one. The noise is at a level that keeps
/// the chance of any false regression in the whole table to 1%.
Comparison compare(const Results& base, const Results& current, Metric metric, double threshold);

}  // namespace taper::bench
