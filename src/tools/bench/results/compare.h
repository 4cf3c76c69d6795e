// Did anything get slower?
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/results/results.h"

namespace taper::bench {

struct Change {
  /// Verdicts, in the order of a table. `Noisy` is beyond the threshold, but not the noise.
  enum Verdict : uint8_t { Failed, Worse, Better, StillFailing, Noisy, Same, Added, Missing };

  std::string id;
  std::string name;
  Verdict verdict = Same;
  std::optional<double> before = {};
  std::optional<double> after = {};
  // As fractions of `before`. The noise is infinite where one repetition leaves it unknown.
  double change = 0;
  double noise = 0;
};

struct Comparison {
  std::string base_commit;
  std::string new_commit;
  Metric metric;
  double threshold;
  std::vector<Change> changes = {};
  std::vector<std::string> warnings = {};

  bool has_regression() const { return !changes.empty() && changes[0].verdict <= Change::Worse; }
};

/// Pairs entries by id. The noise is the margin of a t-test on trimmed means, at a level that keeps
/// the chance of any false regression in the whole table to 1%. Throws if the two have no entry in
/// common.
Comparison compare(const Results& base, const Results& current, Metric metric, double threshold);

/// The value that Student's t exceeds with the given chance, which is below a half.
double critical_t(double chance, double degrees_of_freedom);

}  // namespace taper::bench
