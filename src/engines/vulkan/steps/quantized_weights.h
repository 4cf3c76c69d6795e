// The quantized right operand of a matmul, as factors.glsl reads it.
#pragma once

#include "engines/vulkan/planner.h"
#include "graph/quantized_weights.h"

namespace taper::vulkan {

/// Packs the weight as words, with a row for each column of the matmul, and tells the launch's
/// kernel their format.
Place load_quantized_weight(Planner& planner, const QuantizedWeight& weight, Launch& launch);

}  // namespace taper::vulkan
