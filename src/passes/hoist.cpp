#include "passes/hoist.h"

#include <algorithm>

#include "graph/builder.h"

namespace taper {
namespace {

std::vector<bool> find_shape_only(const Graph& graph) {
  std::vector<bool> needs_data(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    needs_data[id] =
        node.op.is<prim::Input, prim::Random, prim::Opaque>() ||
        std::ranges::any_of(node.operands, [&](NodeId operand) { return needs_data[operand]; });
  }
  std::vector<bool> found(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    found[id] = !needs_data[id] && !node.is_constant && (found[id] || !node.op.is_view());
    if (!found[id]) continue;
    for (const NodeId operand : node.operands) found[operand] = true;
  }
  return found;
}

}  // namespace

std::vector<bool> hoist_shape_only(Graph& graph) {
  const std::vector<bool> is_shape_only = find_shape_only(graph);
  std::vector<NodeId> order;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph[id].is_constant && !graph[id].op.is<prim::Input>()) order.push_back(id);
  }
  std::ranges::stable_partition(order, [&](NodeId id) { return is_shape_only[id]; });
  std::vector<NodeId> inputs = graph.inputs;
  graph = extract(graph, order, graph.outputs, inputs);
  return find_shape_only(graph);
}

}  // namespace taper
