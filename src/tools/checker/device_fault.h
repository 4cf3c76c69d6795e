#pragma once

#include "tools/checker/excerpt.h"
#include "tools/checker/fault.h"

namespace taper::checker {

/// Runs each node of a trace on the engines, alone and from the trace's operands, so that it
/// inherits no error.
std::optional<Fault> find_wrong_kernel(const Trace& trace, LoneNodes& device, double tolerance);

/// For when every node is right alone: searches for the first that is wrong among the others, as
/// fusion, a layout or an update in place can make it, or else magnified rounding.
std::optional<Fault> find_wrong_in_context(const Trace& trace, const Engines& engines,
                                           double tolerance);

}  // namespace taper::checker
