// Lets kernels write their results straight into the concatenations that need them.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace taper::cpu {

/// Some channels of a `Concat`.
struct ConcatSlot {
  NodeId host;
  int64_t first_channel;
};

/// For each concatenation of float images along their channels, and for each of its parts, where
/// it can lie. A part of several goes into the last, which in a dense block holds all the others.
std::vector<std::optional<ConcatSlot>> find_concat_slots(const Graph& graph);

}  // namespace taper::cpu
