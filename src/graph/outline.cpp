#include "graph/outline.h"

#include <algorithm>

#include "base/layout.h"

namespace taper {

Work Outline::work_of(int64_t value) const {
  const Value& own = values[value];
  Work work{.origins = own.origins, .flops = own.flops, .bytes = own.bytes};
  const auto varies = [&](int64_t each) { return values[each].varies; };
  if (own.varies || std::ranges::any_of(own.operands, varies)) return work;
  for (const int64_t operand : own.operands)
    work.operands.push_back({values[operand].dtype, to_shape(values[operand].largest)});
  work.result = {own.dtype, to_shape(own.largest)};
  return work;
}

Outline outline_of(const Graph& graph, Dims& positions) {
  Outline outline;
  positions.assign(graph.size(), -1);
  const auto add = [&](NodeId id) {
    if (positions[id] >= 0) return;
    const Node& node = graph[id];
    positions[id] = std::ssize(outline.values);
    outline.values.push_back(
        {std::string(node.is_constant ? prim::Constant::kName : node.op.name()), node.type.dtype,
         largest_dims(node.type.shape), !is_fixed(node.type.shape)});
    outline.values.back().shape = node.type.shape;
    if (node.is_constant) outline.values.back().name = constant_name(graph, id);
  };
  const auto is_fixed_node = [&](NodeId id) { return is_fixed(graph[id].type.shape); };
  std::ranges::for_each(graph.inputs, add);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is_constant || node.op.is<prim::Input>()) continue;
    std::ranges::for_each(node.operands, add);
    add(id);
    Outline::Value& value = outline.values.back();
    value.operands = permuted(positions, node.operands);
    value.origins = node.origins;
    if (!is_fixed_node(id) || !std::ranges::all_of(node.operands, is_fixed_node)) continue;
    const Work work = work_of(graph, {&id, 1});
    value.flops = work.flops;
    value.bytes = work.bytes;
  }
  std::ranges::for_each(graph.outputs, add);
  outline.outputs = permuted(positions, graph.outputs);
  return outline;
}

}  // namespace taper
