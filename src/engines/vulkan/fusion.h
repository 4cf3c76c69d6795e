#pragma once

#include <optional>
#include <vector>

#include "engines/vulkan/formula.h"

namespace taper::vulkan {

/// Nodes that run as one kernel. Only the last one's value reaches memory.
///
/// A group is a matmul, convolution or pool with its epilogue, a tree of pointwise nodes, or any
/// other node alone, which has no formula.
struct Group {
  std::vector<NodeId> nodes;  ///< In order.
  Formula formula = {};
  /// Set for a lone cast of a 16-bit cache to float32. The device stores both types alike, so the
  /// cast is a view, and this is the last node that reads the cache through it.
  std::optional<NodeId> viewed_until = {};

  NodeId head() const { return nodes.front(); }
  NodeId result() const { return nodes.back(); }
};

/// Groups every node that is neither constant nor an input, in an order that can run.
std::vector<Group> fuse(const Graph& graph);

}  // namespace taper::vulkan
