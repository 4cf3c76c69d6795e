#pragma once

#include <string>

#include "taper/tensor.h"

namespace taper::checker {

struct Tolerance {
  double limit;
  /// The error of floats is the norm of their difference, over the expected norm. That suits the
  /// noise of quantization, whose largest element says little.
  bool is_by_norm = false;

  Tolerance halved() const { return {limit / 2, is_by_norm}; }
};

/// Such as "0.05 in norm".
std::string to_text(Tolerance tolerance);

/// How far a tensor is from the one that is expected.
struct Difference {
  /// The largest difference of an element, over the largest expected magnitude. It is infinite if
  /// the types differ, or any integer, or where the NaNs and infinities are.
  double error = 0;
  double absolute = 0;    ///< That largest difference.
  int64_t wrong = 0;      ///< How many elements are beyond the tolerance.
  std::string text = {};  ///< Says all that, if any are.
};

/// The largest magnitude, apart from infinities and the numbers that masks use, such as -1e9.
double scale_of(const Tensor& tensor);

Difference difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance);
inline Difference difference(const Tensor& actual, const Tensor& expected, double tolerance) {
  return difference(actual, expected, Tolerance{tolerance});
}

/// The error of a contiguous tensor against one of the same dtype and number of elements, whose
/// scale is given. It may be any number above `limit` if it is above that.
double error_up_to(const Tensor& actual, const Tensor& expected, double scale, double limit);

}  // namespace taper::checker
