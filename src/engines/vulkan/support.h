// What the engine takes.
#pragma once

#include <string>

#include "engines/vulkan/traits.h"
#include "graph/graph.h"

namespace taper::gpu {

/// As `Engine::refusal`.
std::string refusal(const Graph& graph, NodeId id, const Traits& traits);

}  // namespace taper::gpu
