#include "engines/cpu/quantised.h"

#include "engines/common/convolutions.h"

namespace taper::cpu {

std::optional<Affine> byte_affine(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool is_of_bytes = node.op.is<prim::Dequantise>() && !node.is_constant &&
                           graph[node.operands[0]].type.dtype == DType::UInt8;
  return is_of_bytes ? affine_of(graph, id) : std::nullopt;
}

std::optional<Rounding> byte_rounding(const Graph& graph, NodeId id) {
  const auto* op = graph[id].op.as<prim::Quantise>();
  const std::optional<Affine> affine = affine_of(graph, id);
  if (op == nullptr || op->dtype != DType::UInt8 || !affine) return std::nullopt;
  return Rounding{*affine, static_cast<int32_t>(op->low), static_cast<int32_t>(op->high)};
}

Rounding after_clamp(Rounding rounding, float low, float high) {
  const auto byte_for = [whole = rounding](float x) {
    const float steps = std::nearbyint(x * (1 / whole.affine.scale)) + whole.affine.zero_point;
    return static_cast<int32_t>(
        std::clamp<float>(steps, static_cast<float>(whole.low), static_cast<float>(whole.high)));
  };
  rounding.high = byte_for(high);
  rounding.low = std::min(byte_for(low), rounding.high);
  return rounding;
}

bool is_depthwise(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* op = node.op.as<prim::Convolution>();
  return op != nullptr && taper::is_depthwise(*op, graph[node.operands[0]].type, node.type) &&
         graph[node.operands[1]].is_constant;
}

std::optional<QuantisedWeight> narrow_weight(const Graph& graph, NodeId layer) {
  const Node& node = graph[layer];
  const bool is_matrix = node.op.is<prim::MatMul>() && node.type.rank() == 2;
  if (!is_matrix && !node.op.is<prim::Convolution>()) return std::nullopt;
  const auto weight = QuantisedWeight::of(graph, node.operands[1], is_matrix ? 1 : 0);
  // A group must fill whole words.
  return weight && (weight->groups() == 1 || weight->group_terms() % 4 == 0) ? weight
                                                                             : std::nullopt;
}

bool computes_on_bytes(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (const auto* pool = node.op.as<prim::Pool>())
    return pool->kind == prim::Pool::Max && byte_affine(graph, node.operands[0]);
  const std::optional<QuantisedWeight> weight = narrow_weight(graph, id);
  if (!weight || !weight->is_symmetric() || weight->group_terms() > kMostByteTerms) return false;
  const Node& input = graph[node.operands[0]];
  return byte_affine(graph, node.operands[0]) ||
         (node.op.is<prim::MatMul>() && input.op.is<prim::Discretise>() && !input.is_constant);
}

}  // namespace taper::cpu
