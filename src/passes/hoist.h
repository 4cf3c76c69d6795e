#pragma once

#include <vector>

#include "graph/graph.h"

namespace taper {

/// Moves to the front of a graph what depends on its dynamic shapes but on none of its data, such
/// as positions, masks and shape guards, so that it can be computed once for each shape. Returns
/// which nodes those now are. A view that none of them reads stays, so that it is not materialized.
std::vector<bool> hoist_shape_only(Graph& graph);

}  // namespace taper
