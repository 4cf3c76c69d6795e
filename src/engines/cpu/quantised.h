// Which nodes the quantised kernels take.
#pragma once

#include "engines/cpu/kernels/quantised.h"
#include "graph/quantised_weights.h"

namespace taper::cpu {

/// Of a `Dequantise` that is not constant, and that the kernels can read as its bytes.
std::optional<Affine> byte_affine(const Graph& graph, NodeId id);
/// Of a `Quantise` that the kernels can apply as they store.
std::optional<Rounding> byte_rounding(const Graph& graph, NodeId id);
/// One that does what a clamp before it would too.
Rounding after_clamp(Rounding rounding, float low, float high);

/// Whether a node is a convolution with one constant filter for each channel.
bool is_depthwise(const Graph& graph, NodeId id);

/// The weight of a product or a convolution, if it can stay narrow.
std::optional<QuantisedWeight> narrow_weight(const Graph& graph, NodeId layer);

/// Whether a product, convolution or pool can compute on the integers behind its first operand.
bool computes_on_bytes(const Graph& graph, NodeId id);

}  // namespace taper::cpu
