#pragma once

#include <span>
#include <vector>

#include "graph/ops.h"

namespace taper {

/// The least and the greatest value of a tensor. NaN is left out: as a size it is out of every
/// range.
struct Range {
  double low = -kInfinity;
  double high = kInfinity;
};

/// Past this, a double no longer holds every integer.
inline constexpr double kLargestExact = 0x1p53;

Range to_range(Bounds bounds);
Bounds to_bounds(Range range);

/// The range of each output while the inputs stay within theirs. The graph must be elementwise.
std::vector<Range> output_ranges(const Graph& graph, std::span<const Range> inputs);

}  // namespace taper
