#include "passes/rewrite.h"

#include <algorithm>
#include <unordered_map>

#include "base/check.h"
#include "base/layout.h"

namespace taper {
namespace {

bool is_heavy(const Node& node) {
  return !node.is_constant &&
         node.op.is<prim::MatMul, prim::Convolution, prim::TransposedConvolution, prim::Attention,
                    prim::Pool>();
}

/// The pattern made the nodes from `first_new` on.
void inherit_origins(Value heir, Value replaced, NodeId first_new, std::vector<NodeId> dead) {
  const Graph& graph = heir.builder().graph();
  const Origins& own = heir.builder().origins();
  // What the pattern gave to another of them is not the heir's.
  for (NodeId id = first_new; id < heir.id(); ++id) {
    if (graph[id].origins == own) continue;
    std::erase_if(dead, [&](NodeId old) {
      const Origins& origins = graph[old].origins;
      return !origins.empty() && std::ranges::count(graph[id].origins, origins[0]) > 0 &&
             std::ranges::count(own, origins[0]) == 0;
    });
  }
  std::ranges::sort(dead);
  std::ranges::stable_partition(dead, [&](NodeId id) { return is_heavy(graph[id]); });
  Origins origins;
  for (const NodeId id : dead) {
    const Node& node = graph[id];
    if (!node.is_constant && !node.op.is_view()) merge_origins(origins, node.origins);
  }
  merge_origins(origins, heir.node().origins);
  // A long chain that merges into one node would otherwise take cubic time.
  constexpr size_t kMostOrigins = 64;
  origins.resize(std::min(origins.size(), kMostOrigins));
  // A matmul that is rebuilt for the sake of a view after it is still its layer's.
  const bool rebuilds = !dead.empty() && is_heavy(graph[dead[0]]) && !is_heavy(replaced.node());
  for (NodeId id = first_new; rebuilds && id < heir.id(); ++id) {
    if (is_heavy(graph[id]) && graph[id].origins == own)
      heir.builder().replace_origins(Value(heir.builder(), id), origins);
  }
  heir.builder().replace_origins(heir, std::move(origins));
}

/// One pass of a pattern over a graph. Few nodes change in a pass, so the rest are moved.
class Rewriter {
 public:
  Rewriter(Graph graph, const Pattern& pattern)
      : old_(std::move(graph)), pattern_(pattern), old_uses_(count_uses(old_)) {}

  /// The new graph, and whether anything changed.
  std::pair<Graph, bool> run() && {
    std::vector<NodeId> kept;
    values_.reserve(old_.size());
    for (NodeId id = 0; id < old_.size(); ++id) {
      builder_.set_origins(old_[id].origins);
      try {
        values_.push_back(improve(carry_over(id), id));
      } catch (const Error& error) {
        throw located(error, builder_.origins());
      }
      if (values_.back().node().op.is_effect()) kept.push_back(values_.back().id());
    }
    return {std::move(builder_).finish(permuted(values_, old_.outputs), std::move(kept)),
            !replaced_.empty()};
  }

 private:
  Value carry_over(NodeId id) {
    Node& node = old_.nodes[id];
    const auto is_retyped = [&](NodeId operand) { return is_retyped_[operand]; };
    const bool is_new = node.op.is<prim::Input>() || std::ranges::any_of(node.operands, is_retyped);
    operands_.clear();
    for (NodeId& operand : node.operands) operand = operands_.emplace_back(values_[operand]).id();
    const Value value =
        is_new ? add_copy(builder_, node.op, operands_) : builder_.adopt(std::move(node));
    is_retyped_[id] = is_new && value.node().type != old_[id].type;
    // The uses that this node was going to make of its operands are now real.
    uses_.change(value, old_uses_[id]);
    for (const Value& operand : operands_) uses_.change(operand, -1);
    return value;
  }

  Value improve(Value value, NodeId id) {
    while (true) {
      const NodeId first_new = builder_.graph().size();
      const auto known = replaced_.find(value.id());
      const Rewritten better = known != replaced_.end() ? known->second : pattern_(value, uses_);
      if (!better || *better == value) return value;
      if (better->node().type != value.node().type) {
        if (is_fixed(value.shape())) {
          invalid("a rewrite turned {} into {}", to_string(value.node().type),
                  to_string(better->node().type));
        }
        is_retyped_[id] = true;
      }
      replaced_.emplace(value.id(), *better);
      uses_.change(*better, old_uses_[id]);
      std::vector<NodeId> dead = uses_.change(value, -old_uses_[id]);
      if (better->id() >= first_new) inherit_origins(*better, value, first_new, std::move(dead));
      value = *better;
    }
  }

  Graph old_;
  const Pattern& pattern_;
  // These three go by the old graph's nodes.
  std::vector<int64_t> old_uses_;
  /// A symbolic size may get another spelling.
  std::vector<bool> is_retyped_ = std::vector<bool>(old_.size());
  Values values_;
  Builder builder_;
  Uses uses_;
  std::unordered_map<NodeId, Value> replaced_;
  Values operands_;
};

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
  return std::move(builder).finish(permuted(values, graph.outputs), std::move(kept));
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
  pending_.assign(1, {value.id(), amount});
  while (!pending_.empty()) {
    const auto [id, step] = pending_.back();
    pending_.pop_back();
    const bool was_used = counts_[id] > 0;
    counts_[id] += step;
    if (was_used == (counts_[id] > 0)) continue;
    if (was_used) unused.push_back(id);
    for (const NodeId operand : graph[id].operands)
      pending_.emplace_back(operand, was_used ? -1 : 1);
  }
  return unused;
}

Graph rewrite(Graph graph, const Pattern& pattern) {
  transform_bodies(graph, [&](const Graph& body) { return rewrite(body, pattern); });
  while (true) {
    auto [next, has_changed] = Rewriter(std::move(graph), pattern).run();
    if (!has_changed) return std::move(next);
    graph = std::move(next);
  }
}

}  // namespace taper
