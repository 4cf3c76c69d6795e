#pragma once

#include "graph/graph.h"

namespace taper {

/// Turns each unbacked symbol that no shape depends on back into a tensor. A slice that starts at
/// one becomes a gather. An engine then needs no new plan when only a position changes.
Graph relax_sizes(Graph graph);

}  // namespace taper
