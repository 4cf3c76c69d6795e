#pragma once

#include "listing/export/exported_graph.h"

namespace taper::listing {

/// Gives a record's graph the instructions of the program that was made from it, and a node for
/// each delegate. `handles` and `delegates` are the record's maps, for all methods.
///
/// Calls that were decomposed from one share a debug handle. Unless it has as many instructions as
/// calls, their sites all hold the first, and only the names in a dump can say which is which.
/// Those that were split between a delegate and other instructions stay outside it.
void place_instructions(ExportedGraph& listed, pt2::Json handles, pt2::Json delegates);

}  // namespace taper::listing
