#pragma once

#include <span>

#include "tools/inspect/inspection.h"
#include "tools/inspect/runs/recorded_call.h"

namespace taper::inspect {

/// Adds the call to the graph's runs and measurements. `nodes` has the node of each step, or -1.
void add_times(InspectedGraph& graph, const RecordedCall& call, std::span<const Index> nodes);

}  // namespace taper::inspect
