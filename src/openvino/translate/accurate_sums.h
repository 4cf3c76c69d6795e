#pragma once

#include "graph/graph.h"

namespace taper::openvino {

/// Rewrites the sums, norms and softmaxes that OpenVINO's layers would compute inaccurately, since
/// they add term by term in float32.
Graph with_accurate_sums(const Graph& graph);

/// Why a node's sums are too long for OpenVINO even so, or "".
std::string why_sums_unsupported(const Graph& graph, NodeId id);

}  // namespace taper::openvino
