#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engines/cpu/kernels/quantized.h"
#include "engines/cpu/rotation.h"
#include "graph/graph.h"

namespace taper::cpu {

/// Nodes that run as one kernel. Only the last one's value reaches memory, and each sibling's.
///
/// A group is a matmul or convolution with its epilogue, a tree of elementwise nodes, a rotary
/// embedding, or one node.
struct Group {
  std::vector<NodeId> nodes;  ///< In order.
  Epilogue epilogue = {};
  /// For a matmul: one value for each column.
  std::optional<NodeId> bias = {};
  std::optional<NodeId> residual = {};
  /// Of a leaky ReLU that ends a Winograd convolution: a constant, for each channel or for all.
  std::optional<NodeId> slopes = {};
  /// The head reads the uint8 activations behind its first operand, and sums in int32.
  bool is_int8 = false;
  /// The first `Quantize` of an int8 group that stores uint8, with the epilogue's clamp folded in.
  std::optional<Quantizer> quantizer = {};
  /// The second, where the group then adds a uint8 residual and quantizes the sum.
  std::optional<Quantizer> sum_quantizer = {};
  /// Nodes that run within this group's kernel and give it its input: a convolution before a
  /// depthwise filter, such as an inverted residual's expansion; an elementwise tree before a
  /// reduction, a resize or an FFT; the gathered rows of a scatter, with any product by weights;
  /// the casts of attention's keys and values; or that of the rows which go into their cache.
  std::shared_ptr<const Group> feeder = {};
  /// The `Gather`s whose rows an elementwise tree reads in place of their results, each followed by
  /// any `Reshape` of it. A feeder may have these and no nodes.
  std::vector<NodeId> gathers = {};
  std::optional<Rotation> rotation = {};
  /// Later linear layers on the same input as this one, such as those of attention's keys and
  /// values. They run in this group's kernel, and have results of their own.
  std::vector<Group> siblings = {};

  NodeId head() const { return nodes.front(); }
  NodeId result() const { return nodes.back(); }
  /// The feeder's, the gathers, and then its own.
  std::vector<NodeId> all_nodes() const;
};

/// The most nodes in one elementwise group. Their leaves each need a block of the cache.
inline constexpr size_t kMaxChain = 12;

/// Whether the group replaces some positions of a [batch, head, position, channel] or a [batch,
/// position, head, channel] tensor with float32 rows, or with a 16-bit cast of those.
bool writes_cache(const Graph& graph, const Group& group);

/// Every node that is neither constant nor an input, in an order that can run. A dequantized value
/// is left out if all its users read its integers.
std::vector<Group> fuse(const Graph& graph);

}  // namespace taper::cpu
