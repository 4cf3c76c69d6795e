#include "graph/quantized_weights.h"

#include <algorithm>
#include <bit>

#include "graph/evaluate.h"

namespace taper {

std::optional<QuantizedWeight> QuantizedWeight::of(const Graph& graph, NodeId id,
                                                   int64_t channel_axis) {
  const Node& node = graph[id];
  if (!node.is_constant || !node.op.is<prim::Dequantize>() || channel_axis >= node.type.rank() ||
      graph[node.operands[0]].type.dtype != DType::Int8 || element_count(node.type.shape) == 0)
    return std::nullopt;
  int64_t groups = 1;
  for (const NodeId parameter : std::span(node.operands).subspan(1)) {
    const Dims blocks = fixed_dims(graph[parameter].type.shape);
    const int64_t along_row = product(blocks) / blocks[channel_axis];
    if (blocks[channel_axis] != 1 && blocks[channel_axis] != node.type.shape[channel_axis])
      return std::nullopt;
    if (along_row == 1) continue;
    if (blocks.size() != 2 || (groups != 1 && groups != along_row)) return std::nullopt;
    groups = along_row;
  }
  return QuantizedWeight(graph, id, channel_axis, groups);
}

std::optional<QuantizedWeight> QuantizedWeight::of_layer(const Graph& graph, NodeId layer) {
  const Node& node = graph[layer];
  const bool is_matrix = node.op.is<prim::MatMul>() && node.type.rank() == 2;
  if (!is_matrix && !node.op.is<prim::Convolution>()) return std::nullopt;
  const auto weight = of(graph, node.operands[1], is_matrix ? 1 : 0);
  return weight && (weight->groups() == 1 || weight->group_size() % 4 == 0) ? weight : std::nullopt;
}

QuantizedWeight::QuantizedWeight(const Graph& graph, NodeId id, int64_t channel_axis,
                                 int64_t groups)
    : graph_(&graph),
      id_(id),
      channel_axis_(channel_axis),
      channels_(graph[id].type.shape[channel_axis].value()),
      k_size_(element_count(graph[id].type.shape).value() / channels_),
      groups_(groups) {}

bool QuantizedWeight::is_symmetric() const { return splat_value(*graph_, operand(2)) == 0; }

const prim::Unpack* QuantizedWeight::unpacking() const {
  return (*graph_)[behind_views(*graph_, operand(0))].op.as<prim::Unpack>();
}

bool QuantizedWeight::has_uneven_nibbles() const {
  return unpacking() != nullptr && unpacking()->is_uneven;
}

bool QuantizedWeight::fits_in_nibbles() const {
  if (const prim::Unpack* op = unpacking()) return !op->is_uneven;

  const Tensor stored = integers();
  const Layout layout = Layout::of(stored);
  const Tensor dense = contiguous(view_of(stored, layout.permute(layout.order())));
  // A page at a time, since 8-bit weights nearly always show it in the first.
  constexpr size_t kPage = 4096;
  const std::string_view bytes = bytes_of(dense);
  for (size_t start = 0; start < bytes.size(); start += kPage) {
    uint8_t raised = 0;
    for (const char byte : bytes.substr(start, kPage)) raised |= static_cast<uint8_t>(byte + 8);
    if (raised > 15) return false;
  }
  return true;
}

Tensor QuantizedWeight::integers() const { return evaluate_constant(*graph_, operand(0)); }

Tensor QuantizedWeight::by_group(size_t index) const {
  const Tensor stored = evaluate_constant(*graph_, operand(index));
  Layout rows{{stored.shape()[channel_axis_], 1}, {stored.strides()[channel_axis_], 0}};
  if (stored.shape().size() == 2)
    rows = Layout::of(stored).permute({channel_axis_, 1 - channel_axis_});
  return contiguous(view_of(stored, rows.expand({channels_, groups_})));
}

Value pack_nibbles(Value integers, bool high_first) {
  const auto* unpacked = integers.as<prim::Unpack>();
  if (unpacked != nullptr && *unpacked == prim::Unpack{4, high_first}) return integers.operand(0);
  const auto fields = [&](bool second) {
    return slice(integers, -1, second ? 1 : 0, floor_div(integers.size(-1), 2), 2);
  };
  // In int8, which wraps around.
  return cast((fields(!high_first) * 16) + fields(high_first), DType::UInt8) + 0x88;
}

bool fits_in_bfloat16(const Tensor& floats) {
  uint32_t bits = 0;
  for (const float x : std::span(static_cast<const float*>(floats.data()), floats.element_count()))
    bits |= std::bit_cast<uint32_t>(x);
  return static_cast<uint16_t>(bits) == 0;
}

}  // namespace taper
