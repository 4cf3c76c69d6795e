#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// Neighbouring nodes that one target runs, as a graph of their own.
struct Segment {
  size_t target = 0;
  Graph graph;
  /// The nodes of the whole graph that the segment's inputs and outputs stand for.
  std::vector<NodeId> inputs;
  std::vector<NodeId> outputs;
  /// Its nodes that are neither inputs nor constant.
  int64_t node_count = 0;
};

/// Cuts a graph wherever the target changes. Constants go to each segment that uses them. There is
/// always a last segment, and its outputs are exactly the graph's. Its inputs end with the graph's
/// last `carried`.
std::vector<Segment> partition(const Graph& graph, const std::function<size_t(NodeId)>& target_of,
                               int64_t carried = 0);

}  // namespace taper
