#pragma once

#include <span>

#include "tools/inspect/inspection.h"
#include "tools/inspect/runs/recorded_call.h"

namespace taper::inspect {

/// Fills in the graph's runs and times, and the kernels and work of its nodes. The calls of a check
/// are cold, so they count only if there are no others.
void add_times(InspectedGraph& graph, std::vector<const RecordedCall*> calls);

}  // namespace taper::inspect
