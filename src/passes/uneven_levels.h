// Uneven 4-bit levels in ExecuTorch, whose kernels know only even ones.
//
// The level of a field n is n * (|n| / 2 + 4.5). So rows are looked up twice in the same bytes:
// with their own scales for the first factor, and with a scale of 1/2 for the second.
#pragma once

#include "passes/rewrite.h"

namespace taper {

/// Rows of a `Dequantize` of an uneven `Unpack`, spelled so.
Value spell_uneven_rows(Value table, Value indices);

/// Whether a node is arithmetic of that spelling, which must not be folded into floats.
bool spells_uneven_levels(const Graph& graph, NodeId id);

/// The reverse of `spell_uneven_rows`, also where its lookups took all rows and are gone.
Rewritten recognize_uneven_levels(Value x);

}  // namespace taper
