// Snippets are the kernels that OpenVINO's CPU plugin generates for runs of layers.
#pragma once

#include "graph/graph.h"

namespace taper::openvino {

/// Whether a snippet may compute part of this expanded graph wrongly.
bool may_break_snippets(const Graph& graph);

}  // namespace taper::openvino
