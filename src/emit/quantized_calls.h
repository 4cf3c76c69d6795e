// Quantized values in terms of ExecuTorch's `quantized_decomposed` kernels.
#pragma once

#include "emit/kernel_calls.h"
#include "passes/rewrite.h"

namespace taper::emit {

/// Whether the node looks up rows of a quantized table.
bool is_row_lookup(const Graph& graph, const Node& node);

/// The kernel for a `Quantize`, a `Dequantize`, or a `Gather` from a quantized table. Nothing if
/// there is none.
std::optional<KernelCall> quantized_call(const Graph& graph, NodeId id);

/// Whether a constant is stored as integers, and dequantized by a kernel in each call.
bool is_stored_quantized(const Graph& graph, NodeId id);

/// x with its quantized weights in forms that have such kernels.
Rewritten lower_quantized_weights(Value x);

}  // namespace taper::emit
