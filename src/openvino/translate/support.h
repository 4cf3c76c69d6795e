#pragma once

#include <string>

#include "graph/graph.h"

namespace taper::openvino {

/// Why OpenVINO cannot be trusted with a node that is not constant, or "" if it can.
std::string why_unsupported(const Graph& graph, NodeId id);

}  // namespace taper::openvino
