#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "listing/listing.h"

namespace taper::inspect {

/// An element in a type that holds it exactly, and prints it with no false digits.
using Element = std::variant<int64_t, float, double>;

/// Statistics of a constant's elements. NaNs are counted and left out, unless there is nothing
/// else.
struct Spread {
  int64_t count = 0;
  Element min = {};
  Element max = {};
  double mean = 0;
  double deviation = 0;  ///< NaN if any element is infinite.
  int64_t zeros = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
};

/// Nothing unless it has elements, and they are at hand. A complex number counts as its two parts.
std::optional<Spread> spread_of(const listing::Result& result);

}  // namespace taper::inspect
