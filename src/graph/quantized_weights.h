// Quantized weights, as the engines and writers that keep them as integers see them.
#pragma once

#include <optional>

#include "graph/quant_params.h"

namespace taper {

/// A constant `Dequantize` of int8, as a row of K weights for each output channel. Each row is cut
/// into groups, which have a scale and a zero point each. Only a matrix has more than one.
class QuantizedWeight {
 public:
  static std::optional<QuantizedWeight> of(const Graph& graph, NodeId id, int64_t channel_axis);
  /// The weight of a convolution or of a matmul of matrices, if its groups fill whole 32-bit words,
  /// as the engines' kernels need.
  static std::optional<QuantizedWeight> of_layer(const Graph& graph, NodeId layer);

  NodeId id() const { return id_; }
  int64_t channels() const { return channels_; }
  int64_t k_size() const { return k_size_; }
  int64_t groups() const { return groups_; }
  int64_t group_size() const { return k_size_ / groups_; }
  /// Whether the zero points are all 0.
  bool is_symmetric() const;
  /// Whether the integers are all from -8 to 7. Finding out may read them.
  bool fits_in_nibbles() const;
  /// Whether they are the levels of an uneven `Unpack`.
  bool has_uneven_nibbles() const;

  /// The integers, in the weight's own shape.
  Tensor integers() const;
  /// These two are contiguous, and [channels, groups].
  Tensor scales() const { return by_group(1); }
  Tensor zero_points() const { return by_group(2); }

 private:
  QuantizedWeight(const Graph& graph, NodeId id, int64_t channel_axis, int64_t groups);
  NodeId operand(size_t index) const { return (*graph_)[id_].operands[index]; }
  const prim::Unpack* unpacking() const;
  Tensor by_group(size_t index) const;

  const Graph* graph_;
  NodeId id_;
  int64_t channel_axis_;
  int64_t channels_;
  int64_t k_size_;
  int64_t groups_;
};

/// The bytes that `Unpack` turns into these integers. They are from -8 to 7, and an even number to
/// a row.
Value pack_nibbles(Value integers, bool high_first);

/// Whether bfloat16 holds every element of a contiguous float32 tensor exactly.
bool fits_in_bfloat16(const Tensor& floats);

}  // namespace taper
