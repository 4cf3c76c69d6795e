// The calls that every time which taper shows for a layer is the mean of.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace taper::profile {

/// A pass is calls that belong together, such as the steps of a model with state.
struct CallTime {
  uint64_t nanoseconds;
  bool continues_pass;
};

/// The positions, ascending, of the calls in the half of the passes whose times are nearest the
/// median. Unlike medians, means over them add up, and the other half holds whatever disturbed the
/// machine.
std::vector<size_t> typical_calls(std::span<const CallTime> calls);

}  // namespace taper::profile
