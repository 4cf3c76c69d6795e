// The quantized right factor of a product, as factors.glsl reads it.
#pragma once

#include "engines/vulkan/planner.h"
#include "graph/quantized_weights.h"

namespace taper::vulkan {

/// The weight of a product, if it can stay narrow.
std::optional<QuantizedWeight> quantized_weight(const Graph& graph, NodeId product);

/// Words, with a row for each column of the product. It tells the launch's kernel their format.
Place load_narrow(Planner& planner, const QuantizedWeight& weight, Launch& launch);

}  // namespace taper::vulkan
