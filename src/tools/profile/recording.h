#pragma once

#include <vector>

#include "engines/event.h"

namespace taper::profile {

/// Passes through the same calls of one method.
struct Recording {
  Clock::time_point load_start;
  Clock::duration load_duration = {};
  std::vector<std::vector<TimedCall>> passes = {};
};

}  // namespace taper::profile
