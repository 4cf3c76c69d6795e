// Which nodes the quantized kernels take.
#pragma once

#include "engines/cpu/kernels/quantized.h"
#include "graph/quantized_weights.h"

namespace taper::cpu {

/// Of a `Dequantize` that is not constant, and that the kernels can read as its bytes.
std::optional<QuantParams> uint8_params(const Graph& graph, NodeId id);
/// Of a `Quantize` that the kernels can apply as they store.
std::optional<Quantizer> uint8_quantizer(const Graph& graph, NodeId id);
/// One that does what a clamp before it would too.
Quantizer after_clamp(Quantizer rounding, float low, float high);

/// Whether a node is a convolution with one constant filter for each channel.
bool is_depthwise(const Graph& graph, NodeId id);

/// The weight of a product or a convolution, if it can stay narrow.
std::optional<QuantizedWeight> quantized_weight(const Graph& graph, NodeId layer);

/// Whether a product, convolution or pool can compute on the integers behind its first operand.
bool computes_in_int8(const Graph& graph, NodeId id);

}  // namespace taper::cpu
