#pragma once

#include <optional>

#include "graph/graph.h"

namespace taper {

/// A float16 or bfloat16 model computes each operator in float32, and rounds its result. This drops
/// that rounding between operators, from the first matmul or convolution on, so that they fuse as
/// their float32 source does. The sums of such a layer have no defined order, and so what follows
/// from them was never exact. Inputs, outputs, state and weights keep their types, and a value that
/// is compared, sorted or made an integer keeps its rounding.
///
/// Nothing if the graph has no such layer.
std::optional<Graph> allow_excess_precision(const Graph& graph);

}  // namespace taper
