// How far apart chance may put two runs' figures. Margins are logarithms of ratios: the noise of a
// time grows with the time, so as a difference, a slowdown would widen its own margin.
#pragma once

#include <map>

#include "tools/bench/results/results.h"

namespace taper::bench {

/// A figure without the fastest and slowest fifth of its repetitions, which a shared machine makes
/// wild.
struct Estimate {
  double center = 0;  ///< The trimmed mean.
  /// Of one repetition, over the center squared, and winsorized as in Yuen's test.
  double variance = 0;
  int64_t count = 0;  ///< As a `Figure`'s.
  int64_t kept = 0;
  // The logarithms of the ratios between the center and the extremes of those kept.
  double below = 0;
  double above = 0;
};

Estimate estimate_of(const Figure& figure);

/// The median variance of a run's entries.
double typical_variance(const Results& results, Metric metric);

/// Yuen's test, one-sided, at one level.
class TTest {
 public:
  explicit TTest(double chance) : chance_(chance) {}

  /// It is 0 for exact figures, and infinite if either has one repetition.
  double margin(const Estimate& a, const Estimate& b);

 private:
  double chance_;
  std::map<int64_t, double> critical_values_;  // By degrees of freedom.
};

/// The margin beyond which the two runs' repetitions lie too far apart to need a variance, which a
/// few of them give poorly and one not at all.
double separation_margin(const Estimate& lesser, const Estimate& greater);

}  // namespace taper::bench
