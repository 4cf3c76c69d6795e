// Replays the reference engine with its ties resolved as someone else resolved them.
//
// Wherever the hint comes from, a replay is a right run of the method. Each of its decisions is the
// reference engine's own, for operands within the tolerance of those that it has, and all else is
// computed from there. So outputs that agree with a replay are right, and a wrong sort, or a wrong
// node after it, agrees with none.
#pragma once

#include <vector>

#include "tools/checker/witness.h"

namespace taper::checker {

/// A replay of the `plain` trace of the calls that gives the outputs, if one is found. Otherwise it
/// is the one that follows the first witness, or else the plain trace.
///
/// It asks each witness what it decided, and then flips one tie after another, for a while. It
/// flips none that a witness settled which gave those outputs itself.
Trace resolve_ties(Tracer& tracer, std::span<const Call> calls, const Trace& plain,
                   std::span<const Outputs> outputs, Tolerance tolerance,
                   std::span<const Witness> witnesses = {});

/// The decisions of a replay that are not those that the reference engine would have made.
std::vector<StepId> resolved_otherwise(const Trace& replay, Tolerance tolerance);

}  // namespace taper::checker
