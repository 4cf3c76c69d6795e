// What the engine takes.
#pragma once

#include <string>

#include "engines/vulkan/traits.h"
#include "graph/graph.h"

namespace taper::vulkan {

/// As `Engine::why_unsupported`.
std::string why_unsupported(const Graph& graph, NodeId id, const Traits& traits);

}  // namespace taper::vulkan
