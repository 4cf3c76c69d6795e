// Convolutions and pools on planar images, for those whose channels cannot fill a vector or are not
// worth transposing.
#pragma once

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

bool runs_as_stencil(Planner& planner, const Group& group);
void plan_stencil(Planner& planner, const std::string& name, const Group& group);

}  // namespace taper::cpu
