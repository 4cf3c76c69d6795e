// Gives PyTorch's answer for rows of scores that are wholly masked.
#pragma once

#include "emit/delegates/vulkan/specs.h"
#include "graph/ops.h"

namespace taper::emit::vulkan {

/// A softmax that is right on ExecuTorch even if the scores are masked with the lowest float.
Value guard_softmax(const prim::Softmax& op, Value scores, const Specs& specs);

/// Attention as matmuls and a plain softmax.
Value adapt_attention(const prim::Attention& op, Value x, const Specs& specs);

}  // namespace taper::emit::vulkan
