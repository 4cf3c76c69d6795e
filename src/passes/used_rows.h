#pragma once

#include "graph/graph.h"

namespace taper {

/// Where a model keeps one row of a result, such as the last token's logits or the class token,
/// computes only that row, as far back as nothing else needs the others.
Graph compute_used_rows(Graph graph);

}  // namespace taper
