#include "passes/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "base/check.h"
#include "base/layout.h"

namespace taper {
namespace {

void inherit_origins(Value heir, std::vector<NodeId> dead) {
  const Graph& graph = heir.builder().graph();
  std::ranges::sort(dead);
  std::ranges::stable_partition(dead, [&](NodeId id) {
    return graph[id]
        .op.is<prim::MatMul, prim::Convolution, prim::TransposedConvolution, prim::Attention,
               prim::Pool>();
  });
  Origins origins;
  for (const NodeId id : dead) {
    const Node& node = graph[id];
    if (!node.is_constant && !node.op.is_view()) merge_origins(origins, node.origins);
  }
  merge_origins(origins, heir.node().origins);
  // A long chain that merges into one node would otherwise take cubic time.
  constexpr size_t kMostOrigins = 64;
  origins.resize(std::min(origins.size(), kMostOrigins));
  heir.builder().replace_origins(heir, std::move(origins));
}

/// Applies the pattern once to every node. Returns whether anything changed.
bool rewrite_once(Graph& graph, const Pattern& pattern) {
  const std::vector<int64_t> old_uses = count_uses(graph);
  Uses uses;
  std::unordered_map<NodeId, Value> replaced;
  graph = rebuild(graph, [&](Builder& builder, NodeId id, const std::vector<Value>& operands) {
    Value value = add_copy(builder, graph[id].op, operands);
    // The uses that this node was going to make of its operands are now real.
    uses.change(value, old_uses[id]);
    for (const Value& operand : operands) uses.change(operand, -1);

    while (true) {
      const NodeId first_new = builder.graph().size();
      const auto known = replaced.find(value.id());
      const Rewritten better = known != replaced.end() ? known->second : pattern(value, uses);
      if (!better || *better == value) return value;
      if (better->node().type != value.node().type && is_fixed(value.shape())) {
        invalid("a rewrite turned {} into {}", to_string(value.node().type),
                to_string(better->node().type));
      }
      replaced.emplace(value.id(), *better);
      uses.change(*better, old_uses[id]);
      std::vector<NodeId> dead = uses.change(value, -old_uses[id]);
      if (better->id() >= first_new) inherit_origins(*better, std::move(dead));
      value = *better;
    }
  });
  return !replaced.empty();
}

}  // namespace

Graph rebuild(const Graph& graph, const Emit& emit) {
  Builder builder;
  Values values;
  std::vector<NodeId> kept;
  for (NodeId id = 0; id < graph.size(); ++id) {
    builder.set_origins(graph[id].origins);
    try {
      values.push_back(emit(builder, id, permuted(values, graph[id].operands)));
    } catch (const Error& error) {
      throw located(error, graph[id].origins);
    }
    if (values.back().node().op.is_effect()) kept.push_back(values.back().id());
  }
  return builder.finish(permuted(values, graph.outputs), std::move(kept));
}

Value add_copy(Builder& builder, const Primitive& op, const Values& operands) {
  const auto* input = op.as<prim::Input>();
  return input != nullptr ? builder.input(input->type) : builder.add(op, operands);
}

void transform_bodies(Graph& graph, const std::function<Graph(const Graph&)>& transform) {
  for (Node& node : graph.nodes) {
    for (prim::Body& body : node.op.bodies()) body = std::make_shared<Graph>(transform(*body));
  }
}

std::vector<NodeId> Uses::change(Value value, int64_t amount) {
  const Graph& graph = value.builder().graph();
  counts_.resize(graph.size());
  std::vector<NodeId> unused;
  std::vector<std::pair<NodeId, int64_t>> pending = {{value.id(), amount}};
  while (!pending.empty()) {
    const auto [id, step] = pending.back();
    pending.pop_back();
    const bool was_used = counts_[id] > 0;
    counts_[id] += step;
    if (was_used == (counts_[id] > 0)) continue;
    if (was_used) unused.push_back(id);
    for (const NodeId operand : graph[id].operands)
      pending.emplace_back(operand, was_used ? -1 : 1);
  }
  return unused;
}

Graph rewrite(Graph graph, const Pattern& pattern) {
  transform_bodies(graph, [&](const Graph& body) { return rewrite(body, pattern); });
  while (rewrite_once(graph, pattern)) {
  }
  return graph;
}

}  // namespace taper
