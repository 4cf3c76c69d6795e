// Rewrites that fit a graph to the operators that ExecuTorch's Vulkan runtime has.
#pragma once

#include "emit/delegates/vulkan/specs.h"
#include "passes/rewrite.h"

namespace taper::emit::vulkan {

/// A node that has no operator, in terms of nodes that do. The GPU can hold its tensors.
Rewritten adapt_refused(Value x, const Specs& specs);

/// Moves a reshape to where it cancels another, since ExecuTorch copies for each.
Rewritten save_copies(Value x, const Uses& uses);

/// A matmul or convolution that ExecuTorch would take with its quantized weight as floats, in terms
/// of operators that keep it quantized.
Rewritten adapt_quantized(Value x, const Specs& specs);

}  // namespace taper::emit::vulkan
