// Narrows the bounds of sizes to what a call can reach, since a `.pte` plans its memory by them.
// A call that passed a new bound all the same would fail, and not give a wrong result.
#pragma once

#include "graph/graph.h"

namespace taper {

/// Narrows each symbol that the graph or a body binds, by the checks beside it and by how it
/// follows from other sizes.
Graph tighten_symbols(Graph graph);

/// Clamps each size that is divided by one that varies. Other arithmetic on sizes has bounds that
/// are near enough.
Graph tighten_quotients(Graph graph);

}  // namespace taper
