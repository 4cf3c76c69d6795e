#pragma once

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

/// A matmul of float64 or of integers, which has no epilogue.
void plan_wide_matmul(Planner& planner, const Group& group);

}  // namespace taper::cpu
