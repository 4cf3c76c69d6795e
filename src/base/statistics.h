#pragma once

#include <cstdint>
#include <vector>

namespace taper {

/// Percentiles interpolate, as NumPy's do. All is 0 if there are no values.
struct Statistics {
  int64_t count = 0;
  double mean = 0;
  double deviation = 0;  ///< That of a sample, so 0 for one value.
  double min = 0;
  double p10 = 0;
  double median = 0;
  double p90 = 0;
  double max = 0;
};

Statistics statistics_of(std::vector<double> values);

}  // namespace taper
