#pragma once

#include "tools/inspect/comparison/comparison.h"

namespace taper::comparison {

/// Gives each match a name that no other has, and its place in the model. It has no costs yet.
std::vector<Layer> labeled(std::vector<Match> matches, const Both<Side>& sides);

}  // namespace taper::comparison
