// Declares a method's states, and zeroes those that the file has no initial value for.
#pragma once

#include <vector>

#include "emit/plan_writer.h"

namespace taper::emit {

/// Returns the states' slots. It must come before any instruction, since it adds the prologue.
///
/// ExecuTorch copies a stored initial value when it loads a method, and leaves any other planned
/// tensor as it finds the application's memory. So the prologue fills the states without data, if a
/// stored flag says that no call has done so yet.
std::vector<pte::ValueId> add_states(const std::vector<State>& states, const DataPool& data,
                                     PlanWriter& out);

}  // namespace taper::emit
