// ExecuTorch's operators that take floats and a quantized weight. All need zero points of 0.
#pragma once

#include "emit/delegates/vulkan/operators.h"

namespace taper::emit::vulkan {

/// A block of 4-bit weights has this many channels, and a word this many of one channel.
inline constexpr int64_t kNibbleBlock = 8;

/// Each of these is nothing if the weight is not quantized, or not as an operator takes it.
std::optional<OperatorCall> quantized_linear(const Graph& graph, NodeId id, const Specs& specs);
/// For one two-dimensional image, and a constant bias.
std::optional<OperatorCall> quantized_convolution(const Graph& graph, const Node& node,
                                                  const Specs& specs);

/// For a node that `is_row_lookup`. If it is refused, a portable kernel keeps the table quantized.
Choice choose_quantized_lookup(const Graph& graph, NodeId id, const Specs& specs);

/// What is stored for a weight in one of the quantized forms.
Tensor quantized_part(const Graph& graph, Weight weight);
Dims quantized_sizes(const Graph& graph, Weight weight);

}  // namespace taper::emit::vulkan
