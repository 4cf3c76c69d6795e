#include "quantize/static_activations.h"

#include <algorithm>
#include <cmath>

#include "graph/quantized_weights.h"
#include "passes/optimize.h"
#include "passes/rewrite.h"

namespace taper {
namespace {

/// The nodes to quantize, each with the first of those that share its scale.
std::map<NodeId, NodeId> choose_activations(const Graph& graph) {
  // A clamp is part of the kernel before it.
  const std::vector<int64_t> uses = count_uses(graph);
  std::map<NodeId, NodeId> clamps;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op.is<prim::Clamp>() && uses[graph[id].operands[0]] == 1)
      clamps[graph[id].operands[0]] = id;
  }
  std::map<NodeId, NodeId> chosen;
  const auto choose = [&](NodeId id) { chosen.emplace(id, id); };
  const auto choose_result = [&](NodeId id) { choose(clamps.contains(id) ? clamps.at(id) : id); };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is_constant || !node.op.is<prim::Convolution>() ||
        !QuantizedWeight::of_layer(graph, id))
      continue;
    choose(node.operands[0]);
    choose_result(id);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!std::ranges::all_of(node.operands, [&](NodeId each) { return chosen.contains(each); }))
      continue;
    if (node.op == prim::Binary{prim::Binary::Add}) choose_result(id);
    const auto* pool = node.op.as<prim::Pool>();
    if (!node.op.is<prim::Concat>() && (pool == nullptr || pool->kind != prim::Pool::Max)) continue;
    // These only pick among their operands' integers.
    const NodeId leader = chosen[id] = chosen.at(node.operands[0]);
    for (const NodeId operand : node.operands) {
      const NodeId former = chosen.at(operand);
      for (auto& [each, its_leader] : chosen)
        its_leader = its_leader == former ? leader : its_leader;
    }
  }
  return chosen;
}

/// Keeps a range that holds zero, and the finite values that it is shown.
struct Range {
  float low = 0;
  float high = 0;

  void take(float x) {
    if (!std::isfinite(x)) return;
    low = std::min(low, x);
    high = std::max(high, x);
  }

  QuantParams params() const {
    const float scale = std::max((high / UINT8_MAX) - (low / UINT8_MAX), 0x1p-24F);
    return {scale, INT8_MIN - std::round(low / scale)};
  }
};

}  // namespace

Graph with_static_activations(const Method& method, const Samples& samples) {
  const Graph& graph = method.graph;
  const std::map<NodeId, NodeId> chosen = choose_activations(graph);
  if (chosen.empty()) return graph;
  std::vector<NodeId> watched;
  watched.reserve(chosen.size());
  for (const auto& [id, leader] : chosen) watched.push_back(id);
  Graph probe = graph;
  probe.outputs = probe_outputs(method, watched);

  std::map<NodeId, Range> ranges;
  samples.observe(probe_method(method, std::move(probe)), [&](const std::vector<Tensor>& values) {
    for (size_t k = 0; k < watched.size(); ++k) {
      Range& range = ranges[chosen.at(watched[k])];
      for (const float x : values[k].values<float>()) range.take(x);
    }
  });
  return optimize(rebuild(graph, [&](Builder& builder, NodeId id, const Values& operands) {
    const Value x = add_copy(builder, graph[id].op, operands);
    if (!chosen.contains(id)) return x;
    const QuantTensors quant = per_tensor_quant(x, ranges[chosen.at(id)].params());
    return dequantize(quantize(x, quant, {DType::Int8, INT8_MIN, INT8_MAX}), quant);
  }));
}

}  // namespace taper
