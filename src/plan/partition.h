#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// Neighboring nodes that one target runs, as a graph of their own.
struct Partition {
  size_t target = 0;
  Graph graph;
  /// The nodes of the whole graph that the part's inputs and outputs stand for.
  std::vector<NodeId> inputs;
  std::vector<NodeId> outputs;
  /// Its nodes that are neither inputs nor constant.
  int64_t node_count = 0;
  /// Its last outputs, and last inputs, are these of the graph's carried outputs, by index.
  Dims carried = {};
};

/// Cuts a graph wherever the target changes. Constants go to each part that uses them. There is
/// always a last part, whose outputs are the graph's. It carries the graph's last `carried`,
/// except that a part of `early_target` carries those that it computes and that nothing needs
/// after it. If `ends_empty`, the last part has no nodes, and only hands the outputs on.
std::vector<Partition> partition(const Graph& graph, const std::function<size_t(NodeId)>& target_of,
                                 int64_t carried = 0, std::optional<size_t> early_target = {},
                                 bool ends_empty = false);

}  // namespace taper
