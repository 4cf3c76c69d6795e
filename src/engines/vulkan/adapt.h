#pragma once

#include "engines/vulkan/traits.h"
#include "graph/graph.h"

namespace taper::vulkan {

/// Rewrites a graph of supported nodes, so that each has a kernel.
Graph adapt(Graph graph, const Traits& traits);

}  // namespace taper::vulkan
