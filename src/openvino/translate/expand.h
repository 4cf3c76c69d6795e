#pragma once

#include "graph/graph.h"

namespace taper::openvino {

/// Rewrites the nodes that OpenVINO takes, but for which it has no layer of the same meaning.
Graph expand_for_layers(Graph graph);

/// Whether `Interpolate` or `AdaptiveAvgPool` picks the same pixels as the node.
bool has_layer(const prim::Resize& resize, const Shape& operand);

}  // namespace taper::openvino
