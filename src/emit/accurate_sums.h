// ExecuTorch's kernels add term by term in their result's type, so long sums are given float64.
#pragma once

#include "passes/rewrite.h"

namespace taper::emit {

/// Whether a node's kernel should compute in float64. The importer undoes that.
bool needs_float64(const Graph& graph, NodeId id);

/// A long layer norm or adaptive pool in terms of means, since float64 would not help its kernel.
Rewritten lower_long_sums(Value x);

}  // namespace taper::emit
