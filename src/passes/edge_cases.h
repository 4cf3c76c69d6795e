// Where ExecuTorch's kernels differ from PyTorch's: a max pool that meets NaN, a shift by the whole
// width, and a power of integers.
#pragma once

#include "graph/builder.h"

namespace taper {

/// Whether the node is one of those, and its operands may hold such values.
bool has_edge_cases(const Graph& graph, NodeId id);

/// A form of such a node that is right with those kernels. It may contain the node itself.
/// `optimize` turns it back.
Value spell_out_edge_cases(Value x);

}  // namespace taper
