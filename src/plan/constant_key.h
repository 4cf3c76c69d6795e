#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// A cache key that says how a constant node is computed. Equal texts mean equal values, in any
/// graphs, so an engine packs a weight once for all methods, shapes and sessions.
struct ConstantKey {
  std::string text;
  /// The text names large tensors by address, and holds only while these are alive.
  std::vector<std::shared_ptr<const void>> sources = {};
};

ConstantKey constant_key(const Graph& graph, NodeId id);

}  // namespace taper
