#include "plan/stages.h"

#include <algorithm>
#include <map>

#include "base/elements.h"
#include "base/layout.h"

namespace taper {
namespace {

bool runs(const Node& node) { return !node.is_constant && !node.op.is<prim::Input>(); }

/// For each node, how many stages come after its own. Odd stages are delegates.
Dims count_later_stages(const Graph& graph, const std::vector<Side>& sides) {
  Dims depths(graph.size());
  int64_t deepest = 0;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!runs(graph[id])) continue;
    int64_t& depth = depths[id];
    if (graph[id].op.is_effect()) depth = deepest;
    if ((depth % 2 == 1) == (sides[id] == Side::Outside)) ++depth;
    deepest = std::max(deepest, depth);
    for (const NodeId operand : graph[id].operands)
      depths[operand] = std::max(depths[operand], depth);
  }
  return depths;
}

/// Moves outside each `Either` node that no path within its stage joins to an `Inside` one.
/// Returns whether there was any.
bool expel_strays(const Graph& graph, const Dims& depths, std::vector<Side>& sides) {
  Dims parents = identity_order(graph.size());
  const auto root = [&](NodeId id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) {
      if (runs(graph[operand]) && depths[operand] == depths[id]) parents[root(operand)] = root(id);
    }
  }
  std::vector<bool> is_held(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (sides[id] == Side::Inside) is_held[root(id)] = true;
  }
  bool found = false;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (sides[id] != Side::Either || is_held[root(id)]) continue;
    sides[id] = Side::Outside;
    found = true;
  }
  return found;
}

}  // namespace

Side side_of_taken(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op.is_view() || node.op.is<prim::Concat, prim::Pad, prim::Cast>()) return Side::Either;
  const auto holds_floats = [&](NodeId operand) { return is_float(graph[operand].type.dtype); };
  return std::ranges::any_of(node.operands, holds_floats) ? Side::Inside : Side::Either;
}

bool may_be_empty(const Graph& graph, const Size& size) {
  if (size.bounds().min > 0) return false;
  Bindings at_least_one;
  for (const NodeId id : graph.inputs) {
    for (const Size& given : graph[id].type.shape) {
      const std::string name = given.symbol_name();
      const Bounds range = intersect(given.bounds(), {.min = 1});
      if (!name.empty() && range.max > 0) at_least_one[name] = Size::symbol(name + "+", range);
    }
  }
  return size.substitute(at_least_one).bounds().min <= 0;
}

std::vector<Stage> divide_into_stages(const Graph& graph, std::vector<Side> sides) {
  Dims depths = count_later_stages(graph, sides);
  while (expel_strays(graph, depths, sides)) depths = count_later_stages(graph, sides);

  std::vector<bool> is_exported(graph.size());
  for (const NodeId id : graph.outputs) is_exported[id] = true;
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) {
      if (depths[operand] != depths[id]) is_exported[operand] = true;
    }
  }
  std::map<int64_t, Stage, std::greater<>> by_depth;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!runs(graph[id])) continue;
    Stage& stage = by_depth[depths[id]];
    stage.is_delegated = depths[id] % 2 == 1;
    stage.nodes.push_back(id);
    if (is_exported[id]) stage.outputs.push_back(id);
  }
  std::vector<Stage> stages;
  stages.reserve(by_depth.size());
  for (auto& [depth, stage] : by_depth) stages.push_back(std::move(stage));
  return stages;
}

}  // namespace taper
