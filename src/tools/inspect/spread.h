#pragma once

#include <cstdint>

#include "taper/tensor.h"

namespace taper::inspect {

/// Statistics of a constant's finite elements.
struct Spread {
  double min = 0;
  double mean = 0;
  double max = 0;
  double deviation = 0;
  int64_t zeros = 0;
  int64_t not_finite = 0;
};

Spread spread_of(const Tensor& tensor);

}  // namespace taper::inspect
