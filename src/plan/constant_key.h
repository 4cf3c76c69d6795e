#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// How a constant node is made. Equal texts mean equal values, in any graphs, so an engine can
/// prepare a weight once however many shapes the model is prepared for.
struct ConstantKey {
  std::string text;
  /// The text names large tensors by address, and holds only while these are alive.
  std::vector<std::shared_ptr<const void>> sources = {};
};

ConstantKey constant_key(const Graph& graph, NodeId id);

}  // namespace taper
