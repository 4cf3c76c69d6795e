// ExecuTorch's shaders share each sum among a few threads, which add term by term.
#pragma once

#include "passes/rewrite.h"

namespace taper::emit::vulkan {

/// Whether a node's sums are too long for its shader.
bool sums_drift(const Graph& graph, NodeId id);

/// A sum or a mean over several axes as one along the last of them, and then one over the others.
Rewritten reduce_by_rows(Value x);

/// A layer norm of long rows less their first elements, so that a large mean costs no accuracy.
Rewritten shift_long_rows(Value x);

}  // namespace taper::emit::vulkan
