#pragma once

#include "graph/graph.h"

namespace taper {

/// Constants of more elements stay as recipes, to be computed one at a time when a writer or an
/// engine needs their bytes. Folding them would hold a second copy of the whole model.
inline constexpr int64_t kFoldLimit = 4096;

/// Folds, simplifies, and recognizes what other compilers took apart, so that a model ends in the
/// same graph whichever file it came from.
Graph optimize(Graph graph);

}  // namespace taper
