#include "engines/cpu/quantized_nodes.h"

#include "passes/convolutions.h"

namespace taper::cpu {

std::optional<QuantParams> uint8_params(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool is_of_bytes = node.op.is<prim::Dequantize>() && !node.is_constant &&
                           graph[node.operands[0]].type.dtype == DType::UInt8;
  return is_of_bytes ? quant_params_of(graph, id) : std::nullopt;
}

std::optional<Quantizer> uint8_quantizer(const Graph& graph, NodeId id) {
  const auto* op = graph[id].op.as<prim::Quantize>();
  const std::optional<QuantParams> params = quant_params_of(graph, id);
  if (op == nullptr || op->dtype != DType::UInt8 || !params) return std::nullopt;
  return Quantizer{*params, static_cast<int32_t>(op->low), static_cast<int32_t>(op->high)};
}

Quantizer after_clamp(Quantizer quantizer, float low, float high) {
  const auto byte_for = [whole = quantizer](float x) {
    const float steps = std::nearbyint(x * (1 / whole.params.scale)) + whole.params.zero_point;
    return static_cast<int32_t>(
        std::clamp<float>(steps, static_cast<float>(whole.low), static_cast<float>(whole.high)));
  };
  quantizer.high = byte_for(high);
  quantizer.low = std::min(byte_for(low), quantizer.high);
  return quantizer;
}

bool is_depthwise(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* op = node.op.as<prim::Convolution>();
  return op != nullptr && taper::is_depthwise(*op, graph[node.operands[1]].type) &&
         graph[node.operands[1]].is_constant;
}

bool computes_in_int8(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (const auto* pool = node.op.as<prim::Pool>())
    return pool->kind == prim::Pool::Max && uint8_params(graph, node.operands[0]);
  const std::optional<QuantizedWeight> weight = QuantizedWeight::of_layer(graph, id);
  if (!weight || !weight->is_symmetric() || weight->group_size() > kMaxInt8K) return false;
  const Node& input = graph[node.operands[0]];
  return uint8_params(graph, node.operands[0]) ||
         (node.op.is<prim::MatMul>() && input.op.is<prim::FakeQuantize>() && !input.is_constant);
}

}  // namespace taper::cpu
