#include "tools/checker/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/elements.h"
#include "graph/encodings.h"

namespace taper::checker {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kMaskMagnitude = 1e30;
/// Kernels may flush what is below the smallest normal float to zero.
constexpr double kSmallestScale = 1e-30;

/// Whether a number is like those that people mask with: a power of ten from 1e4, or the largest
/// float16. A mask may have had a logit added, or have been rounded to bfloat16.
bool is_like_mask(double magnitude) {
  constexpr double kSmallest = 1e4;
  const auto is_near = [&](double mask) { return std::abs(magnitude - mask) < mask / 100; };
  return magnitude > kSmallest / 2 &&
         (is_near(kLargestHalf) || is_near(std::pow(10, std::round(std::log10(magnitude)))));
}

double distance(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  return std::isfinite(actual) && std::isfinite(expected) ? std::abs(actual - expected) : kInfinity;
}

double error_of(double actual, double expected, double scale) {
  const double gap = distance(actual, expected);
  return gap == 0 || gap == kInfinity ? gap
                                      : gap / std::max({scale, std::abs(expected), kSmallestScale});
}

Dims position_of(int64_t element, const Dims& shape) {
  Dims position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis])
    position[axis] = element % shape[axis];
  return position;
}

/// A mask would outweigh all else, so it is measured against itself.
double error_in_norm(const std::vector<double>& got, const std::vector<double>& wanted) {
  // Noise leaves no other number of this size exactly as it was.
  constexpr double kSmallestExactMask = 1000;
  double of_masks = 0;
  double gaps = 0;
  double squares = 0;
  for (size_t k = 0; k < got.size(); ++k) {
    if (std::abs(wanted[k]) < (got[k] == wanted[k] ? kSmallestExactMask : kMaskMagnitude)) {
      gaps += (got[k] - wanted[k]) * (got[k] - wanted[k]);
      squares += wanted[k] * wanted[k];
    } else {
      of_masks = std::max(of_masks, error_of(got[k], wanted[k], 0));
    }
  }
  return std::max(std::sqrt(gaps) / std::max(std::sqrt(squares), kSmallestScale), of_masks);
}

template <typename T>
Difference compare_as(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  const std::vector<T> got = widen<T>(actual);
  const std::vector<T> wanted = widen<T>(expected);
  const double scale = scale_of(expected);
  Difference result;
  size_t worst = 0;
  for (size_t k = 0; k < got.size(); ++k) {
    if (got[k] == wanted[k]) continue;
    const auto a = static_cast<double>(got[k]);
    const auto b = static_cast<double>(wanted[k]);
    const double error = std::is_integral_v<T> ? kInfinity : error_of(a, b, scale);
    result.wrong += error > tolerance.limit ? 1 : 0;
    result.absolute = std::max(result.absolute, distance(a, b));
    if (error <= result.error) continue;
    result.error = error;
    worst = k;
  }
  const bool is_by_norm = tolerance.is_by_norm && result.error != kInfinity;
  if constexpr (!std::is_integral_v<T>) {
    if (is_by_norm) {
      result.error = error_in_norm(got, wanted);
      result.wrong = result.error > tolerance.limit ? std::max<int64_t>(result.wrong, 1) : 0;
    }
  }
  if (result.wrong == 0) return result;
  const auto text = [](T number) {
    if constexpr (std::is_integral_v<T>) {
      return fmt::format("{}", number);
    } else {
      return fmt::format("{:.7g}", number);
    }
  };
  const std::string error = fmt::format("error {:.2g}", result.error);
  const std::string count = fmt::format("{} of {} elements differ", result.wrong, got.size());
  std::string extent = result.error == kInfinity ? count : error + ": " + count;
  if (is_by_norm) extent = error + " in norm";
  result.text =
      fmt::format("{}; [{}] is {}, not {}", extent,
                  fmt::join(position_of(static_cast<int64_t>(worst), actual.shape()), ", "),
                  text(got[worst]), text(wanted[worst]));
  return result;
}

}  // namespace

std::string to_text(Tolerance tolerance) {
  return tolerance.is_by_norm ? fmt::format("{:.2g} in norm", tolerance.limit)
                              : fmt::format("{:g}", tolerance.limit);
}

double scale_of(const Tensor& tensor) {
  double scale = 0;
  double largest_mask = 0;
  for (const double value : widen<double>(tensor)) {
    const double magnitude = std::abs(value);
    if (magnitude > scale && magnitude < kMaskMagnitude && magnitude != largest_mask) {
      double& largest = is_like_mask(magnitude) ? largest_mask : scale;
      largest = std::max(largest, magnitude);
    }
  }
  return scale > 0 ? scale : largest_mask;
}

Difference difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return {kInfinity, kInfinity, std::max<int64_t>(expected.element_count(), 1),
            fmt::format("it is {}, not {}", describe(actual), describe(expected))};
  }
  if (is_encoded(actual.dtype())) return difference(decode(actual), decode(expected), tolerance);
  return is_float(actual.dtype()) ? compare_as<double>(actual, expected, tolerance)
                                  : compare_as<int64_t>(actual, expected, tolerance);
}

double error_up_to(const Tensor& actual, const Tensor& expected, double scale, double limit) {
  if (actual.byte_count() == 0 ||
      std::memcmp(actual.data(), expected.data(), actual.byte_count()) == 0)
    return 0;
  if (!is_float(actual.dtype())) return kInfinity;
  constexpr int64_t kBlock = 256;
  std::array<double, kBlock> got{};
  std::array<double, kBlock> wanted{};
  double error = 0;
  for (int64_t first = 0; first < actual.element_count() && error <= limit; first += kBlock) {
    const size_t count = std::min(kBlock, actual.element_count() - first);
    load_elements<double>(actual.dtype(), actual.data(), first, 1, {got.data(), count});
    load_elements<double>(actual.dtype(), expected.data(), first, 1, {wanted.data(), count});
    for (size_t k = 0; k < count; ++k) error = std::max(error, error_of(got[k], wanted[k], scale));
  }
  return error;
}

}  // namespace taper::checker
