#pragma once

#include <map>
#include <string>

#include "base/integers.h"
#include "import/pte/calls.h"

namespace taper {

/// The slots of a method that live on between calls, with names by which methods share them.
///
/// A program does not mark them. They are the planned tensors that are read or changed in place
/// before anything writes their addresses, and those that have an initial value or a name.
std::map<pte::ValueId, std::string> find_states(const pte::Program& program, const pte::Plan& plan,
                                                Interval instructions, const Calls& calls);

}  // namespace taper
