// ExecuTorch's operators that do the work of two nodes.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/elements.h"
#include "emit/delegates/vulkan/operators.h"
#include "emit/delegator.h"
#include "graph/ops.h"

namespace taper::emit::vulkan {
namespace {

using prim::Binary;
using Fused = std::optional<OperatorCall>;

Fused clamped_convolution(const prim::Clamp& clamp, OperatorCall inner) {
  if (inner.op != "aten.convolution.default") return std::nullopt;
  inner.op = "et_vk.conv_with_clamp.default";
  // As in ExecuTorch's files, the largest double stands for no bound.
  inner.arguments.emplace_back(std::max(clamp.low, -DBL_MAX));
  inner.arguments.emplace_back(std::min(clamp.high, DBL_MAX));
  return inner;
}

Fused biased_linear(const Graph& graph, NodeId linear, OperatorCall inner, NodeId bias) {
  if (!is_linear(graph, linear) || !emit::is_bias_of(graph, bias, linear)) return std::nullopt;
  inner.arguments.back() = Weight{bias, Weight::Vector};
  return inner;
}

/// other + x * number
Fused scaled_sum(const Graph& graph, const Node& product, NodeId other) {
  if (product.op != Binary{Binary::Mul} || !is_float(product.type.dtype) ||
      graph[product.operands[0]].type != product.type)
    return std::nullopt;
  // ExecuTorch rounds the factor to the tensors' type, which may be half precision.
  const std::optional<double> factor = splat_value(graph, product.operands[1]);
  if (!factor || !(std::abs(*factor) <= kLargestHalf)) return std::nullopt;
  return OperatorCall{
      "aten.add.Tensor", Accepts::Any, {Operand{other}, Operand{product.operands[0]}, *factor}};
}

Fused absorb(const Graph& graph, const Node& node, size_t index, const Specs& specs) {
  const NodeId operand = node.operands[index];
  const auto inner = [&] { return std::get<OperatorCall>(choose_operator(graph, operand, specs)); };
  if (const auto* clamp = node.op.as<prim::Clamp>()) return clamped_convolution(*clamp, inner());
  if (node.op != Binary{Binary::Add}) return std::nullopt;
  const NodeId other = node.operands[1 - index];
  if (graph[operand].op.is<prim::MatMul>()) return biased_linear(graph, operand, inner(), other);
  return scaled_sum(graph, graph[operand], other);
}

}  // namespace

OperatorCall fused_call(const Graph& graph, NodeId id, const Specs& specs,
                        const std::function<bool(NodeId)>& is_private) {
  const Node& node = graph[id];
  for (size_t index = 0; index < node.operands.size(); ++index) {
    if (!is_private(node.operands[index])) continue;
    if (Fused call = absorb(graph, node, index, specs)) {
      call->absorbed = node.operands[index];
      return *call;
    }
  }
  return std::get<OperatorCall>(choose_operator(graph, id, specs));
}

}  // namespace taper::emit::vulkan
