// What a graph may not pass, so that no file can make taper work or grow without end.
// docs/limits.md lists these with the others.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace taper {

// Each throws past its limit.

/// The operator calls in a stored method, or the results of one.
void require_few_calls(int64_t count);
void require_few_nodes(int64_t count);
/// Branches and loops inside each other.
void require_shallow(int64_t depth);
/// A node must not take hours, nor a constant one minutes, nor end a vast chain of views.
void require_feasible(const Graph& graph, const Node& node);

}  // namespace taper
