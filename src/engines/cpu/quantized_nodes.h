// Which nodes the quantized kernels take.
#pragma once

#include "engines/cpu/kernels/quantized.h"
#include "graph/quantized_weights.h"

namespace taper::cpu {

/// The scale and zero point of a `Dequantize` of uint8 activations, which kernels read as they are.
std::optional<QuantParams> uint8_params(const Graph& graph, NodeId id);
/// A `Quantize` to uint8, if the kernels can apply it as they store.
std::optional<Quantizer> uint8_quantizer(const Graph& graph, NodeId id);
/// The quantizer with a clamp before it folded into its range.
Quantizer after_clamp(Quantizer quantizer, float low, float high);

/// Whether a node is a convolution with one constant filter for each channel.
bool is_depthwise(const Graph& graph, NodeId id);

/// Whether a matmul, convolution or pool can compute on the integers behind its first operand.
bool computes_in_int8(const Graph& graph, NodeId id);

}  // namespace taper::cpu
