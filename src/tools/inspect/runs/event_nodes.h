#pragma once

#include <span>

#include "tools/inspect/runs/recorded_call.h"

namespace taper::inspect {

/// Gives a site to each event that takes time and has none, so that no kernel's time is lost. It
/// is that of the call which the event is known to have run, or else of a new node.
///
/// A dump has no dataflow, so new nodes have no edges. Only those of an opaque delegate, which
/// stand in for its calls, are chained in their order.
void add_event_nodes(listing::Graph& graph, std::span<const RecordedCall* const> calls);

}  // namespace taper::inspect
