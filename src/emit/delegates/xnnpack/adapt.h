// Rewrites that let XNNPACK take more of a graph, and fuse more.
#pragma once

#include "passes/rewrite.h"

namespace taper::emit::xnnpack {

/// Makes all of int8 the range of static activations, and takes each `FakeQuantize` apart unless a
/// matmul can have XNNPACK apply it.
Graph settle_quantization(Graph graph);

Rewritten adapt(Value x, const Uses& uses);

}  // namespace taper::emit::xnnpack
