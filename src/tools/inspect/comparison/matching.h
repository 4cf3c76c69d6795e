// Finds the layers that two graphs have in common, whatever each was compiled into.
#pragma once

#include <vector>

#include "tools/inspect/comparison/side.h"

namespace taper::comparison {

/// A call in the model, or several if either side runs them as one.
struct Match {
  /// The heaviest comes first, and the rest are in order.
  Both<std::vector<Index>> nodes;
  /// A side may have it and yet no node for it, if it was fused into several others.
  Both<bool> is_present = {};
};

enum class Basis : uint8_t { Names, Shapes, Nodes };

struct Matching {
  Basis basis;
  /// Whether at least half of one graph is in the other.
  bool is_related;
  /// In order of execution. Nodes that only hold others, and glue with nothing around it, are in no
  /// layer.
  std::vector<Match> layers;
};

Matching match(const Both<Side>& sides);

}  // namespace taper::comparison
