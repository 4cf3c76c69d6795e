#pragma once

#include <cstdint>
#include <variant>

#include "taper/tensor.h"

namespace taper::inspect {

/// An element in a type that holds it exactly, and prints it with no false digits.
using Element = std::variant<int64_t, float, double>;

/// Statistics of a constant's elements. NaNs are counted and left out, unless there is nothing
/// else.
struct Spread {
  Element min;
  Element max;
  double mean = 0;
  double deviation = 0;  ///< NaN if any element is infinite.
  int64_t zeros = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
};

/// The tensor must have elements.
Spread spread_of(const Tensor& tensor);

}  // namespace taper::inspect
