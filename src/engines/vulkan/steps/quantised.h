// The quantised right factor of a product, as factors.glsl reads it.
#pragma once

#include "engines/vulkan/planner.h"
#include "graph/quantised_weights.h"

namespace taper::gpu {

/// The weight of a product, if it can stay narrow.
std::optional<QuantisedWeight> narrow_weight(const Graph& graph, NodeId product);

/// Words, with a row for each column of the product. It tells the launch's kernel their format.
Place load_narrow(Planner& planner, const QuantisedWeight& weight, Launch& launch);

}  // namespace taper::gpu
