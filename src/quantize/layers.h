// Finds the layers of a model, and the weights that they share.
#pragma once

#include "graph/model.h"

namespace taper {

/// A node that uses a learned constant as a matrix.
struct Layer {
  enum Kind : uint8_t { Linear, Batched, Filter, TransposedFilter, Lookup } kind;
  const Graph* graph;  ///< A method's, or a body in it.
  NodeId id;
  size_t weight_operand;
  /// The order of the weight's axes that puts the output channels first.
  Dims order;
  /// The `Norm` with constant gains whose result it reads, if there is one.
  std::optional<NodeId> norm = {};
  /// The node whose last operand is its bias: a convolution itself, or the sum after a matmul.
  std::optional<NodeId> biased = {};

  const Node& node() const { return (*graph)[id]; }
  NodeId weight() const { return node().operands[weight_operand]; }
  NodeId input() const { return node().operands[1 - weight_operand]; }
  bool is_filter() const { return kind == Filter || kind == TransposedFilter; }
};

/// A matrix with a row for each output channel, and all the layers that have those values.
struct Weight {
  std::vector<Layer> layers;
  int64_t rows;
  int64_t columns;
  int64_t stored_bytes;
  /// The weights, itself included, that are the only readers of its layers' norms. If there are
  /// any, a factor can move from the norms' gains into their columns.
  std::vector<size_t> norm_readers = {};

  /// Contiguous float32. It is computed anew, so that only one need be in memory.
  Tensor matrix() const;
  /// Its first layer's module, or else what is known of that.
  std::string name() const;
  bool has(Layer::Kind kind) const;
  bool has_filter() const { return has(Layer::Filter) || has(Layer::TransposedFilter); }
};

struct LayerChoice {
  /// As `CompileOptions::keep`.
  std::vector<std::string> keep;
  /// Whether to take depthwise and tiny filters, which save next to nothing by themselves.
  bool takes_small_filters = false;
  /// Some backends would store these two as floats all the same.
  bool takes_batched = true;
  bool takes_3d_filters = true;
  /// Whether to take a first layer whose inputs seem to be in very different units.
  bool takes_mixed_units = false;
  /// If set, a weight that none of these methods has is left out.
  std::optional<std::set<size_t>> methods = {};
};

/// In the order of their first use. They point into the methods, which are optimized.
/// `warnings` gets those that are left out for their units or their methods.
std::vector<Weight> find_weights(const std::vector<Method>& methods, const LayerChoice& choice,
                                 std::vector<std::string>& warnings);

}  // namespace taper
