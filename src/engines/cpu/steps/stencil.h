// Convolutions and pools on planar images, for those whose channels cannot fill a vector or are not
// worth transposing.
#pragma once

#include "engines/cpu/fusion.h"
#include "engines/cpu/plan.h"

namespace taper::cpu {

/// The colors of an image, with its alpha.
inline constexpr int64_t kMostStencilGroups = 4;

bool runs_as_stencil(Planner& planner, const Group& group);
void plan_stencil(Planner& planner, const std::string& name, const Group& group);

}  // namespace taper::cpu
