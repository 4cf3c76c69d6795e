// Gathers the nodes that a delegate takes into few stages, by reordering a graph.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace taper {

/// Nodes that run one after another, all in one delegate or all outside.
struct Stage {
  bool is_delegated = false;
  std::vector<NodeId> nodes;  ///< In order. None is constant or an input.
  /// Those of its nodes that a later stage or the graph's caller needs.
  std::vector<NodeId> outputs;
};

enum class Side : uint8_t {
  Outside,
  /// In a delegate, but only if it connects to a node there that is `Inside`.
  Either,
  Inside,
};

/// For a node that the delegate takes. Only arithmetic on floats pays for the trip to a device.
/// Copies and index sums do not.
Side side_of_taken(const Graph& graph, NodeId id);

/// Inputs are taken not to be empty, but what is left of one after a slice may be, and data that
/// selects nothing is an everyday case.
bool may_be_empty(const Graph& graph, const Size& size);

/// Stages in running order, given a placement for each node. Each node runs as late as it can,
/// which gives the fewest delegates, but no node passes an effect that it follows.
std::vector<Stage> divide_into_stages(const Graph& graph, std::vector<Side> sides);

}  // namespace taper
