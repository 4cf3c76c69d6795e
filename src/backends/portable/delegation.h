// Decides which nodes of a lowered graph go to a delegate.
#pragma once

#include <vector>

#include "backends/portable/portable.h"

namespace taper::portable {

/// The graph's stages. What they leave outside the delegate, and where that may lose a NaN, is
/// added to `method`.
std::vector<Stage> plan_stages(const Graph& graph, const Delegator* delegator,
                               EmittedMethod& method);

}  // namespace taper::portable
