#include "runtime/shape_guards.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "graph/limits.h"

namespace taper {
namespace {

/// With no more elements in a tensor, a node's steps stay near the square of this, which is within
/// the limit. A call on more is long enough not to notice the full check.
constexpr double kMostOrdinaryElements = 1 << 23;

std::vector<const TensorType*> operand_types(const Graph& graph, const Node& node) {
  std::vector<const TensorType*> types;
  types.reserve(node.operands.size());
  for (const NodeId operand : node.operands) types.push_back(&graph[operand].type);
  return types;
}

bool has_dynamic_shape(const Graph& graph, const Node& node) {
  const auto is_dynamic = [&](NodeId id) { return !is_fixed(graph[id].type.shape); };
  return !is_fixed(node.type.shape) || !node.op.has_fixed_sizes() ||
         std::ranges::any_of(node.operands, is_dynamic);
}

/// Equal for nodes that hold at the same sizes. A deep network has few distinct ones.
std::string signature_of(const Graph& graph, const Node& node) {
  std::string text =
      fmt::format("{} {} {}", node.op.name(), node.op.attribute_text(), to_string(node.type));
  for (const NodeId operand : node.operands) text += to_string(graph[operand].type);
  return text;
}

}  // namespace

ShapeGuards::ShapeGuards(const Graph& graph, std::vector<const Engine*> engines,
                         std::vector<NodeId> wanted)
    : graph_(graph),
      engines_(std::move(engines)),
      wanted_(std::move(wanted)),
      unproven_(checks_of(true)) {
  for (const Node& node : graph.nodes) {
    Extent own{{}, 1};
    for (const Size& size : node.type.shape) {
      if (size.is_fixed()) {
        own.most_fixed *= static_cast<double>(size.value());
      } else {
        own.dynamic.push_back(size);
      }
    }
    if (own.dynamic.empty()) continue;
    const auto same = std::ranges::find(extents_, own.dynamic, &Extent::dynamic);
    if (same == extents_.end()) {
      extents_.push_back(std::move(own));
    } else {
      same->most_fixed = std::max(same->most_fixed, own.most_fixed);
    }
  }
}

ShapeGuards::Checks ShapeGuards::checks_of(bool only_unproven) const {
  Checks checks;
  std::set<NodeId> bound(wanted_.begin(), wanted_.end());
  std::set<std::pair<const Engine*, std::string>> seen;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const Node& node = graph_[id];
    if (!has_dynamic_shape(graph_, node) ||
        !seen.emplace(engines_[id], signature_of(graph_, node)).second ||
        (only_unproven && holds_at_every_size(node.op, operand_types(graph_, node))))
      continue;
    checks.nodes.push_back(id);
    bound.insert(id);
    bound.insert(node.operands.begin(), node.operands.end());
  }
  checks.graph = std::make_unique<BoundGraph>(graph_, std::vector(bound.begin(), bound.end()));
  return checks;
}

bool ShapeGuards::are_ordinary(const Bindings& sizes) const {
  return std::ranges::all_of(extents_, [&](const Extent& extent) {
    double elements = extent.most_fixed;
    for (const Size& size : extent.dynamic)
      elements *= static_cast<double>(std::max<int64_t>(size.substitute(sizes).value(), 0));
    return elements >= 1 && elements <= kMostOrdinaryElements;
  });
}

const Graph* ShapeGuards::bind(const Bindings& sizes) {
  try {
    const bool is_ordinary = are_ordinary(sizes);
    if (!is_ordinary && all_.graph == nullptr) all_ = checks_of(false);
    const Checks& checks = is_ordinary ? unproven_ : all_;
    const Graph& graph = checks.graph->bind(sizes);
    for (const NodeId id : checks.nodes) {
      const Node& node = graph[id];
      if (infer_type(node.op, operand_types(graph, node)) != node.type) return nullptr;
      if (is_ordinary) continue;
      require_feasible(graph, node);
      if (engines_[id] != nullptr && !engines_[id]->why_unsupported(graph, id).empty())
        return nullptr;
    }
    return &graph;
  } catch (const Error&) {
    return nullptr;  // Specializing the graph finds the same fault, and says where it is.
  }
}

}  // namespace taper
