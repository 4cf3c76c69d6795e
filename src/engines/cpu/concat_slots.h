// In-place concatenation: kernels write their results straight into the channels that a `Concat`
// has for them.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace taper::cpu {

/// Some channels of a `Concat`.
struct ConcatSlot {
  NodeId concat;
  int64_t first_channel;
};

/// By node: where each concatenation of float images along their channels, and each of its parts,
/// can lie. A part of several goes into the last, which in a dense block holds all the others.
using ConcatSlots = std::vector<std::optional<ConcatSlot>>;

ConcatSlots find_concat_slots(const Graph& graph);

}  // namespace taper::cpu
