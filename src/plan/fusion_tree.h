#pragma once

#include <functional>
#include <map>
#include <span>

#include "graph/graph.h"

namespace taper {

/// Grows a tree of fusible nodes from its root, towards the inputs. It offers `try_adding` each
/// node whose every use is in the tree so far, the latest first. `uses` is from `count_uses`.
inline void grow_fusion_tree(const Graph& graph, std::span<const int64_t> uses, NodeId root,
                             const std::function<bool(NodeId)>& try_adding) {
  std::map<NodeId, int64_t, std::greater<>> uses_inside = {{root, uses[root]}};
  for (const auto& [id, count] : uses_inside) {
    if (count < uses[id] || !try_adding(id)) continue;
    for (const NodeId operand : graph[id].operands) ++uses_inside[operand];
  }
}

}  // namespace taper
