// Regions of interest, [K, 5], each of which is divided into bins.
#pragma once

#include <array>
#include <functional>

#include "aten/rules/layer/maths.h"

namespace taper::aten::layer {

/// Column k of the regions, shaped to broadcast over the bins [K, rows, columns]. Column 0 says
/// which image the box is in.
inline Value region_column(Value regions, int64_t k) {
  return along_axis(pick(regions, 1, k), 0, 3);
}

/// Column k, scaled to the nearest pixel. Halves round away from zero.
Value rounded_edge(Value regions, int64_t k, double scale);

using Place = std::array<Value, 2>;

/// Applies `step` for every (row, column) of the smallest grid that covers all these extents.
/// A loop keeps one place in memory at a time, however large the regions are.
Values for_each_place(const Place& extents, const Values& initial,
                      const std::function<Values(const Place&, const Values&)>& step);

}  // namespace taper::aten::layer
