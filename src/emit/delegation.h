// Decides which nodes of a lowered graph go to a delegate.
#pragma once

#include <vector>

#include "emit/emit.h"

namespace taper::emit {

/// The graph's stages. What they leave outside the delegate, and where that may lose a NaN, is
/// added to `method`.
std::vector<Stage> plan_stages(const Graph& graph, const Delegator* delegator,
                               EmittedMethod& method);

}  // namespace taper::emit
