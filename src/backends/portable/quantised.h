// Quantised values in terms of stock's `quantized_decomposed` kernels.
#pragma once

#include "backends/portable/kernel_calls.h"
#include "passes/rewrite.h"

namespace taper::portable {

/// The kernel for a `Quantise`, a `Dequantise`, or a `Gather` from a quantised table. Nothing if
/// there is none.
std::optional<KernelCall> quantised_call(const Graph& graph, NodeId id);

/// Whether a constant is stored as integers, and dequantised by a kernel in each call.
bool is_stored_quantised(const Graph& graph, NodeId id);

/// x with its quantised weights in forms that have such kernels.
Rewritten lower_quantised_weights(Value x);

}  // namespace taper::portable
