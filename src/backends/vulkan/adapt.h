// Rewrites that fit a graph to the operators that stock's Vulkan runtime has.
#pragma once

#include "backends/vulkan/specs.h"
#include "passes/rewrite.h"

namespace taper::vulkan {

/// A node that has no operator, in terms of nodes that do. The GPU can hold its tensors.
Rewritten adapt_refused(Value x, const Specs& specs);

/// Moves a reshape to where it cancels another, since stock copies for each.
Rewritten save_copies(Value x, const Uses& uses);

}  // namespace taper::vulkan
