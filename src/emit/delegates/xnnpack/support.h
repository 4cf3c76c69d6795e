// Which nodes XNNPACK takes, and as what.
#pragma once

#include <string>

#include "formats/xnnpack.h"
#include "graph/quantized_weights.h"

namespace taper::emit::xnnpack {

/// Why it does not take a node as it stands, or "".
std::string why_unsupported(const Graph& graph, NodeId id);

/// The node for a `Unary` or a `Binary`.
std::optional<xnn::Kind> elementwise_kind(const Primitive& op);

/// Of int8 that a payload can make, since it comes from a `Quantize` that XNNPACK takes.
std::optional<QuantParams> source_params(const Graph& graph, NodeId id);

/// Whether a payload holds a node's value. A weight that XNNPACK has no type for stays narrow
/// outside it instead, and is passed in as floats.
bool is_embedded(const Graph& graph, NodeId id);

/// For a matmul with one embedded matrix: that matrix, without any axes of size 1 before it.
std::optional<NodeId> linear_weight(const Graph& graph, NodeId id);

/// The weight of such a matmul, or of a convolution, if XNNPACK has a type for it.
std::optional<QuantizedWeight> quantized_weight(const Graph& graph, NodeId layer);

/// Whether a matmul can have XNNPACK quantize its input, which is a `FakeQuantize`.
bool quantizes_dynamically(const Graph& graph, NodeId id);

/// A pool's windows, with `ceil` spelled as more padding. Nothing if that depends on dynamic sizes.
std::optional<std::vector<prim::Window>> pool_windows(const Graph& graph, NodeId id);

}  // namespace taper::emit::xnnpack
