#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engines/cpu/kernels/quantized.h"
#include "graph/graph.h"

namespace taper::cpu {

/// Nodes that run as one kernel. Only the last one's value reaches memory.
///
/// It is a product or convolution with its epilogue, a tree of elementwise nodes, or any one node.
struct Group {
  std::vector<NodeId> nodes;  ///< In order.
  Epilogue epilogue = {};
  /// For a product: one value for each column.
  std::optional<NodeId> bias = {};
  std::optional<NodeId> residual = {};
  /// Its head computes on the integers behind its first operand.
  bool is_int8 = false;
  /// If such a group ends in bytes: of its first `Quantize`, with the epilogue's clamp.
  std::optional<Quantizer> rounding = {};
  /// If it then adds a residual, which is a `Dequantize` of bytes: of the second.
  std::optional<Quantizer> sum_quantizer = {};
  /// A convolution that runs within this group's kernel, and whose result is its head's input.
  std::shared_ptr<const Group> feeder = {};

  NodeId head() const { return nodes.front(); }
  NodeId result() const { return nodes.back(); }
  /// The feeder's, and then its own.
  std::vector<NodeId> all_nodes() const;
};

/// The most nodes in one elementwise group. Each needs a block of scratch memory in the cache.
inline constexpr size_t kMaxChain = 12;

/// Every node that is neither constant nor an input, in an order that can run. A dequantized value
/// is left out if all its users read its integers.
std::vector<Group> fuse(const Graph& graph);

}  // namespace taper::cpu
