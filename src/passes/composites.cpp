#include "passes/composites.h"

#include <algorithm>

#include "base/check.h"
#include "graph/composite.h"
#include "passes/rewrite.h"

namespace taper {
namespace {

bool has_composites(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op.is<prim::Composite>() ||
           std::ranges::any_of(node.op.bodies(),
                               [](const prim::Body& body) { return has_composites(*body); });
  });
}

Value resolve(const prim::Composite& marker, const Values& operands, FusedKernels kernels) {
  const Value definition = operands[0];
  const std::optional<Primitive> op = open_composite(marker, definition.shape());
  if (!op || definition.is_constant() || (op->is_fused() && kernels == FusedKernels::No))
    return definition;
  const Value result = definition.builder().add(*op, {operands.begin() + 1, operands.end()});
  require(result.dtype() == definition.dtype(), "a composite {} has the wrong dtype", marker.name);
  // Equal sizes may be written in different ways.
  return reshape(result, definition.shape());
}

}  // namespace

Graph resolve_composites(Graph graph, FusedKernels kernels) {
  if (!has_composites(graph)) return graph;
  transform_bodies(graph, [&](const Graph& body) { return resolve_composites(body, kernels); });
  return rebuild(graph, [&](Builder& builder, NodeId id, const Values& operands) {
    const auto* marker = graph[id].op.as<prim::Composite>();
    return marker != nullptr ? resolve(*marker, operands, kernels)
                             : add_copy(builder, graph[id].op, operands);
  });
}

}  // namespace taper
