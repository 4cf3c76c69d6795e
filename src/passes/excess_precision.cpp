#include "passes/excess_precision.h"

#include <algorithm>

#include "base/elements.h"
#include "passes/rewrite.h"

namespace taper {
namespace {

/// The layer on 16-bit inputs whose result this node rounds to 16 bits, after any scale and bias.
std::optional<NodeId> rounded_layer(const Graph& graph, const Node& node) {
  if (!node.op.is<prim::Cast>() || !is_half(node.type.dtype)) return std::nullopt;
  NodeId id = behind_views(graph, node.operands[0]);
  while (graph[id].op.is<prim::Binary>() && graph[graph[id].operands[1]].is_constant)
    id = behind_views(graph, graph[id].operands[0]);
  const bool is_layer =
      graph[id]
          .op.is<prim::MatMul, prim::Convolution, prim::TransposedConvolution, prim::Attention>();
  return is_layer && widened_from(graph, graph[id].operands[0]) ? std::optional(id) : std::nullopt;
}

/// Whether a node that gives 16-bit floats could as well give float32.
bool can_widen(const Graph& graph, const Node& node) {
  if (!is_half(node.type.dtype)) return false;
  if (node.op.is<prim::Cast>()) return graph[node.operands[0]].type.dtype == DType::Float32;
  return node.op.is_view() || node.op.is_elementwise() ||
         node.op
             .is<prim::Concat, prim::Pad, prim::Pool, prim::Reduce, prim::Gather, prim::Resize>();
}

/// The 16-bit values that are compared, sorted or made integers. Their other readers must see the
/// same numbers: `where(x >= 1, sqrt(x - 1), 0)` would else be NaN just below 1.
std::vector<bool> find_exactly_read(const Graph& graph) {
  std::vector<bool> exact(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const bool only_passes_on = can_widen(graph, node) || node.op.is<prim::Update, prim::Scatter>();
    if (node.op == prim::Cast{DType::Float32} || (only_passes_on && !exact[id])) continue;
    for (const NodeId operand : node.operands)
      exact[operand] = exact[operand] || is_half(graph[operand].type.dtype);
  }
  return exact;
}

bool has_half_layer(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return rounded_layer(graph, node) ||
           std::ranges::any_of(node.op.bodies(),
                               [](const prim::Body& body) { return has_half_layer(*body); });
  });
}

class Widener {
 public:
  explicit Widener(const Graph& graph)
      : graph_(graph),
        is_read_exactly_(find_exactly_read(graph)),
        is_half_layer_(graph.size()),
        inexact_(graph.size()) {
    for (const Node& node : graph.nodes) {
      if (const auto layer = rounded_layer(graph, node)) is_half_layer_[*layer] = true;
    }
  }

  Value operator()(Builder& builder, NodeId id, const Values& operands) {
    const Node& node = graph_[id];
    const auto is_inexact = [&](NodeId operand) { return inexact_[operand].has_value(); };
    const bool follows_layer = std::ranges::any_of(node.operands, is_inexact);
    if (follows_layer && node.op == prim::Cast{DType::Float32})
      return inexact_[id].emplace(inexact_[node.operands[0]].value());
    // A cache that grows by concatenation stays narrow, as one that is written in place does.
    const bool is_cache =
        node.op.is<prim::Concat>() && !std::ranges::all_of(node.operands, [&](NodeId operand) {
          return is_inexact(operand) || graph_[operand].is_constant;
        });
    if (follows_layer && can_widen(graph_, node) && !is_cache) {
      Values wide = operands;
      for (size_t k = 0; k < wide.size(); ++k) {
        if (is_half(wide[k].dtype()))
          wide[k] = inexact_[node.operands[k]].value_or(cast(wide[k], DType::Float32));
      }
      const Value unrounded = node.op.is<prim::Cast>() ? wide[0] : builder.add(node.op, wide);
      const Value rounded = cast(unrounded, node.type.dtype);
      inexact_[id] = is_read_exactly_[id] ? cast(rounded, DType::Float32) : unrounded;
      return rounded;
    }
    const Value copy = add_copy(builder, node.op, operands);
    if (node.type.dtype == DType::Float32 && (follows_layer || is_half_layer_[id]))
      inexact_[id] = copy;
    return copy;
  }

 private:
  const Graph& graph_;
  std::vector<bool> is_read_exactly_;
  std::vector<bool> is_half_layer_;
  /// The float32 form of each value that follows from a 16-bit layer.
  std::vector<std::optional<Value>> inexact_;
};

Graph widen_graph(Graph graph) {
  transform_bodies(graph, widen_graph);
  return rebuild(graph, Widener(graph));
}

}  // namespace

std::optional<Graph> allow_excess_precision(const Graph& graph) {
  return has_half_layer(graph) ? std::optional(widen_graph(graph)) : std::nullopt;
}

}  // namespace taper
