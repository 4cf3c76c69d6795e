#pragma once

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

/// Plans a float matmul without packing if it is small or thin. Otherwise it returns false.
bool try_unpacked_matmul(Planner& planner, const Group& group);

}  // namespace taper::cpu
