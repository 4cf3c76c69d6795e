#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// What a group of fused nodes does, however an engine goes about it.
struct Work {
  Origins origins;
  /// Those of the group's first node.
  std::vector<TensorType> operands = {};
  std::optional<TensorType> result = {};
  /// Two for each multiply-add of a matmul, convolution or attention. Others count none.
  double flops = 0;
  /// The least that it must read and write.
  int64_t bytes = 0;
};

/// Those of a matmul, convolution or attention whose sizes are fixed. Others have none.
double multiply_adds(const Graph& graph, const Node& node);

/// The nodes are in order, and their sizes fixed. Only the last one's value reaches memory.
Work work_of(const Graph& graph, std::span<const NodeId> group);
/// Of handing a node's value to the caller.
Work work_of_copy(const Node& node);

}  // namespace taper
