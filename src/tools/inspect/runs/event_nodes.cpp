#include "tools/inspect/runs/event_nodes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/layout.h"
#include "tools/listing/graph_editor.h"

namespace taper::inspect {
namespace {

using listing::Edge;
using listing::Index;
using listing::Node;

/// XNNPACK's events are "KERNEL #N". Those of Vulkan's shaders are like JSON.
std::string operator_of(const etdump::Event& event) {
  std::string_view name = event.debug_name;
  constexpr std::string_view kShader = R"("kernel_name": ")";
  if (const size_t start = name.find(kShader); start != std::string_view::npos) {
    name.remove_prefix(start + kShader.size());
    return std::string(name.substr(0, name.find('"')));
  }
  return name.empty() ? "event" : std::string(name.substr(0, name.rfind(" #")));
}

Node node_for(const etdump::Event& event, Index delegate) {
  const std::string op = operator_of(event);
  const std::string id = site_of(event).call;
  const bool is_short = id.starts_with(op);
  return {.kind = Node::Call,
          .name = is_short ? id : op,
          .op = op,
          .metadata = {{"event", id}},
          .parent = delegate,
          .instruction = event.instruction,
          .debug_handle = event.debug_handle};
}

/// A node that holds others has no edges of its own.
void hand_over_edges(listing::Graph& graph, Index delegate, Index first, Index last) {
  graph.nodes[first].operands = std::exchange(graph.nodes[delegate].operands, {});
  graph.nodes[last].results = std::exchange(graph.nodes[delegate].results, {});
  const auto redirect = [&](Edge& edge) {
    if (edge.node == delegate) edge.node = last;
  };
  for (Node& node : graph.nodes) std::ranges::for_each(node.operands, redirect);
  for (listing::Arena& arena : graph.arenas) {
    for (listing::Allocation& allocation : arena.allocations) {
      redirect(allocation.value);
      if (allocation.last_use == delegate) allocation.last_use = last;
    }
  }
}

}  // namespace

void add_event_nodes(listing::Graph& graph, std::span<const RecordedCall* const> calls) {
  listing::GraphEditor editor(graph);
  std::vector<int64_t> keys = identity_order(editor.size());
  std::map<Index, std::vector<Index>> added;
  for (const RecordedCall* call : calls) {
    for (const Step& step : call->steps) {
      const auto holder = graph.sites.find({step.whole.instruction});
      if (holder == graph.sites.end() || editor[holder->second[0]].kind != Node::Delegate) continue;
      const Index delegate = holder->second[0];
      for (const etdump::Event& event : step.inner) {
        if (graph.sites.contains(site_of(event))) continue;
        added[delegate].push_back(editor.add(node_for(event, delegate)));
        graph.sites[site_of(event)] = {added[delegate].back()};
        keys.push_back(delegate);
      }
    }
  }
  for (const auto& [delegate, nodes] : added) {
    for (size_t k = 1; k < nodes.size(); ++k) {
      editor[nodes[k - 1]].results = {{"unknown"}};
      editor[nodes[k]].operands = {{nodes[k - 1]}};
    }
    hand_over_edges(graph, delegate, nodes.front(), nodes.back());
  }
  editor.sort(keys);
}

}  // namespace taper::inspect
