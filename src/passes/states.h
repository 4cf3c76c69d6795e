#pragma once

#include <vector>

#include "graph/model.h"

namespace taper {

/// Makes a constant of each state that no method changes, and returns the others, once each.
/// Writing the value that it starts with is no change, nor is a write that a constant switches off.
/// A shared state starts from its value in the first method that has it. Throws if two methods
/// disagree on its type.
std::vector<State> settle_states(std::vector<Method>& methods);

}  // namespace taper
