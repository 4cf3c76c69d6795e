#pragma once

#include <span>

#include "tools/inspect/inspection.h"
#include "tools/inspect/runs/recorded_call.h"

namespace taper::inspect {

/// Fills in the errors and the verdict of any checks. Of several, the worst counts.
void add_findings(InspectedGraph& graph, std::span<const RecordedCall* const> calls);

}  // namespace taper::inspect
