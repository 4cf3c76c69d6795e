#include "base/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace taper {

Statistics statistics_of(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const auto quantile = [&](double share) {
    const double position = share * (count - 1);
    const auto below = static_cast<size_t>(position);
    return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                     position - static_cast<double>(below));
  };
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {.count = std::ssize(values),
          .mean = mean,
          .deviation = std::sqrt(squares / std::max(count - 1, 1.0)),
          .min = values.front(),
          .p10 = quantile(0.1),
          .median = quantile(0.5),
          .p90 = quantile(0.9),
          .max = values.back()};
}

}  // namespace taper
