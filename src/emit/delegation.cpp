#include "emit/delegation.h"

#include <algorithm>

#include "base/elements.h"

namespace taper::emit {
namespace {

std::string why_outside(const Graph& graph, NodeId id, const Delegator& delegator) {
  return is_opaque(graph, id) ? "it is a custom operator" : delegator.why_unsupported(graph, id);
}

Side side_of(const Graph& graph, NodeId id, const Delegator* delegator) {
  const Node& node = graph[id];
  if (delegator == nullptr || node.is_constant || !why_outside(graph, id, *delegator).empty())
    return Side::Outside;
  return side_of_taken(graph, id);
}

void note_outside(const Graph& graph, NodeId id, const Delegator& delegator,
                  EmittedMethod& method) {
  const Node& node = graph[id];
  // Reshapes, results and arithmetic on sizes are not worth reporting.
  const auto gives_whole_number = [&](NodeId each) {
    return graph[each].type.rank() == 0 && !is_float(graph[each].type.dtype);
  };
  if (node.op.is<prim::Reshape, prim::Result>() ||
      (node.op.bodies().empty() && gives_whole_number(id) &&
       std::ranges::all_of(node.operands, gives_whole_number)))
    return;
  std::string reason = why_outside(graph, id, delegator);
  if (reason.empty()) reason = "it is too little work for a delegate of its own";
  method.left_outside.push_back({operator_name(node), node.origins, std::move(reason)});
}

}  // namespace

void note_value(ValueSources& values, int64_t id, const Shape& shape, std::string name) {
  if (!name.empty() || !is_fixed(shape))
    values[id] = {std::move(name), is_fixed(shape) ? "" : to_string(shape)};
}

std::string operator_name(const Node& node) {
  const bool is_named = !node.origins.empty() && !node.origins[0]->op.empty();
  return is_named ? node.origins[0]->op : std::string(node.op.name());
}

bool is_bias_of(const Graph& graph, NodeId addend, NodeId matmul) {
  const Shape& shape = graph[addend].type.shape;
  const Size& columns = graph[matmul].type.shape.back();
  return graph[addend].is_constant && !shape.empty() && shape.back() == columns &&
         element_count(shape) == columns;
}

bool Delegator::may_lose_nan(const Primitive& op) const {
  const auto* pool = op.as<prim::Pool>();
  return op.is<prim::Clamp>() || op == prim::Unary{prim::Unary::HardSigmoid} ||
         (pool != nullptr && pool->kind == prim::Pool::Max);
}

std::vector<Stage> plan_stages(const Graph& graph, const Delegator* delegator,
                               EmittedMethod& method) {
  std::vector<Side> sides(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) sides[id] = side_of(graph, id, delegator);
  std::vector<Stage> stages = divide_into_stages(graph, std::move(sides));
  if (delegator == nullptr) return stages;
  for (const Stage& stage : stages) {
    for (const NodeId id : stage.nodes) {
      const Node& node = graph[id];
      if (!stage.is_delegated) {
        note_outside(graph, id, *delegator, method);
      } else if (is_float(node.type.dtype) && delegator->may_lose_nan(node.op)) {
        method.may_lose_nan.insert(operator_name(node));
      }
    }
  }
  return stages;
}

}  // namespace taper::emit
