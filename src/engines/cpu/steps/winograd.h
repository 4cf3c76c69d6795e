#pragma once

#include "engines/cpu/steps/product.h"

namespace taper::cpu {

/// Whether a convolution has the form for Winograd's algorithm, and is likely to be quicker so.
bool winograd_pays(const Planner& planner, NodeId convolution);

void plan_winograd(Planner& planner, const std::string& name, const Group& group);

}  // namespace taper::cpu
