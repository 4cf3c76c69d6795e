#pragma once

#include <span>

#include "listing/listing.h"

namespace taper::listing {

/// What holds for whichever of the nodes is meant: their source line if they have the same, and the
/// innermost module that they are all in. It is empty if they share neither. Nodes of no known
/// origin do not count.
Origins common_origin(const Graph& graph, std::span<const Index> nodes);

}  // namespace taper::listing
