#pragma once

#include "graph/graph.h"

namespace taper {

/// Folds, simplifies, and recognises what other compilers took apart, so that a model ends in the
/// same graph whichever file it came from.
Graph optimise(Graph graph);

}  // namespace taper
