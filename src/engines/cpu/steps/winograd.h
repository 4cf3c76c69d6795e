#pragma once

#include "engines/cpu/steps/product.h"

namespace taper::cpu {

/// Whether a convolution has the form and the filter for Winograd's algorithm, and is likely to be
/// quicker so. It may pack the filter, in the form that a direct convolution needs too.
bool suits_winograd(Planner& planner, NodeId convolution);

void plan_winograd(Planner& planner, const std::string& name, const Group& group);

}  // namespace taper::cpu
