#pragma once

#include "graph/graph.h"

namespace taper::cpu {

/// Rewrites convolutions into the forms that the kernels have, or are quickest on.
Graph adapt(Graph graph);

}  // namespace taper::cpu
