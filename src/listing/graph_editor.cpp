#include "listing/graph_editor.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/layout.h"
#include "graph/limits.h"

namespace taper::listing {
namespace {

void renumber(Argument& argument, const Dims& places) {
  if (auto* edge = std::get_if<Edge>(&argument.value)) edge->node = places[edge->node];
  if (auto* items = std::get_if<std::vector<Argument>>(&argument.value)) {
    for (Argument& item : *items) renumber(item, places);
  }
}

}  // namespace

GraphEditor::GraphEditor(Graph& graph) : graph_(graph) {
  for (const Node& node : graph.nodes) name_uses_[node.name] = 1;
}

Index GraphEditor::add(Node node) {
  require_few_nodes(size());
  const std::string wanted = node.name;
  while (!name_uses_.try_emplace(node.name, 1).second)
    node.name = fmt::format("{}_{}", wanted, ++name_uses_[wanted]);
  graph_.nodes.push_back(std::move(node));
  return size() - 1;
}

Index GraphEditor::add_instruction(Node node) {
  // Calls in a payload share a handle with those that only prepare their operands, and come last.
  std::vector<Index>& nodes = graph_.sites[Site::of(node.instruction, node.debug_handle)];
  nodes.insert(nodes.begin(), size());
  return add(std::move(node));
}

Operand GraphEditor::refer_to(const std::vector<Edge>& sources) const {
  Operand operand{"", sources};
  if (!sources.empty()) operand.argument = {sources.back()};
  for (const Edge& source : sources) {
    const Node& node = graph_.nodes[source.node];
    operand.text += (operand.text.empty() ? "%" : " or %") + node.name;
    if (node.results.size() > 1) operand.text += fmt::format("[{}]", source.result);
  }
  return operand;
}

void GraphEditor::sort(const std::vector<int64_t>& keys) {
  Dims order = identity_order(size());
  std::ranges::stable_sort(order, {}, [&](Index index) { return keys[index]; });
  const Dims places = inverse_permutation(order);
  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const Index index : order) {
    Node& node = sorted.emplace_back(std::move(graph_.nodes[index]));
    if (node.parent >= 0) node.parent = places[node.parent];
    for (Edge& operand : node.operands) operand.node = places[operand.node];
    for (Argument& argument : node.argument_values) renumber(argument, places);
    for (Index& state : node.writes) state = places[state];
  }
  graph_.nodes = std::move(sorted);
  for (Arena& arena : graph_.arenas) {
    for (Allocation& allocation : arena.allocations) {
      allocation.value.node = places[allocation.value.node];
      allocation.last_use = places[allocation.last_use];
    }
  }
  for (auto& [site, nodes] : graph_.sites) {
    for (Index& node : nodes) node = places[node];
  }
}

void GraphEditor::lead_with_inputs() {
  std::vector<int64_t> keys;
  keys.reserve(graph_.nodes.size());
  for (const Node& node : graph_.nodes) {
    const bool is_outer_state = node.kind == Node::State && node.parent < 0;
    keys.push_back(node.kind == Node::Input ? 0 : (is_outer_state ? 1 : 2));
  }
  sort(keys);
}

}  // namespace taper::listing
