#pragma once

#include <span>

#include "tools/inspect/runs/recorded_call.h"

namespace taper::inspect {

/// Gives a node, inside its delegate, to each event that the graph has no site for, such as
/// XNNPACK's. A dump has no dataflow, so their edges only show their order.
void add_event_nodes(listing::Graph& graph, std::span<const RecordedCall* const> calls);

}  // namespace taper::inspect
