// The layers for each primitive that `expand_for_layers` leaves.
#pragma once

#include "openvino/api/target.h"
#include "openvino/translate/sizes.h"

namespace taper::openvino {

/// A node that is being translated.
struct Site {
  const Graph& graph;
  const Node& node;
  Network& network;
  Sizes& sizes;
  const Target& target;
  /// Gives the layer of any earlier node. That of a constant is made when it is first needed.
  std::function<Port(NodeId)> port_of;

  Port in(size_t k) const { return port_of(node.operands[k]); }
  const Node& operand(size_t k) const { return graph[node.operands[k]]; }
  /// Whether the operand is a constant that holds nothing but this.
  bool is_all(size_t k, double value) const;

  /// Whether the first operand comes straight from a convolution or a matmul, so that OpenVINO
  /// may fuse the node with it.
  bool follows_matmul() const;
  /// The same, but activations, max pools and concatenations may lie between.
  bool follows_layer() const;

  Port add(const Operation& operation, const Ports& inputs) const {
    return network.add(operation, inputs);
  }
  /// An operation whose two inputs broadcast.
  Port pair(const char* type, Port a, Port b, std::optional<DType> dtype = {}) const;
  Port select(Port condition, Port if_true, Port if_false) const;
  Port convert(Port x, DType dtype) const;
  /// Without AVX-512, OpenVINO's `IsNaN` overwrites its operand for the layers fused with it.
  Port is_nan(Port x) const { return pair("NotEqual", x, x, DType::Bool); }
  Port reshape(Port x, const Shape& shape) const;
  /// The nearest bfloat16 to x, which may have kept more digits. It needs float32 arithmetic.
  Port round_to_bfloat16(Port x) const;
};

Port layers_of(const prim::Unary& op, const Site& site);
Port layers_of(const prim::Binary& op, const Site& site);
Port layers_of(const prim::Clamp& op, const Site& site);
Port layers_of(const prim::Select& op, const Site& site);
Port layers_of(const prim::Cast& op, const Site& site);

Port layers_of(const prim::Reduce& op, const Site& site);
Port layers_of(const prim::CumSum& op, const Site& site);
Port layers_of(const prim::Softmax& op, const Site& site);
Port layers_of(const prim::Norm& op, const Site& site);
Port layers_of(const prim::MatMul& op, const Site& site);
Port layers_of(const prim::Attention& op, const Site& site);

Port layers_of(const prim::Convolution& op, const Site& site);
Port layers_of(const prim::TransposedConvolution& op, const Site& site);
Port layers_of(const prim::Pool& op, const Site& site);
Port layers_of(const prim::Resize& op, const Site& site);

Port layers_of(const prim::Iota& op, const Site& site);
Port layers_of(const prim::SizeValue& op, const Site& site);
Port layers_of(const prim::Reshape& op, const Site& site);
Port layers_of(const prim::Permute& op, const Site& site);
Port layers_of(const prim::Expand& op, const Site& site);
Port layers_of(const prim::Slice& op, const Site& site);
Port layers_of(const prim::Concat& op, const Site& site);
Port layers_of(const prim::Pad& op, const Site& site);
Port layers_of(const prim::Gather& op, const Site& site);
Port layers_of(const prim::Scatter& op, const Site& site);

}  // namespace taper::openvino
