#include "tools/inspect/runs/event_nodes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/layout.h"
#include "tools/inspect/runs/event_origins.h"
#include "tools/listing/graph_editor.h"

namespace taper::inspect {
namespace {

using listing::Edge;
using listing::Index;
using listing::Node;

/// XNNPACK's events are "KERNEL #N". Those of Vulkan's shaders are like JSON. Ours
/// are numbers, with a note.
std::string operator_of(const etdump::Event& event) {
  std::string_view name = event.debug_name;
  constexpr std::string_view kShader = R"("kernel_name": ")";
  if (const size_t start = name.find(kShader); start != std::string_view::npos) {
    name.remove_prefix(start + kShader.size());
    return std::string(name.substr(0, name.find('"')));
  }
  if (!name.empty()) return std::string(name.substr(0, name.rfind(" #")));
  const std::string kernel = event.note ? event.note->kernel : "";
  return kernel.empty() ? "event" : kernel.substr(0, kernel.find(' '));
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
void hand_over_edges(listing::Graph& graph, const std::map<Index, std::vector<Index>>& added) {
  std::vector<Index> heirs = identity_order(std::ssize(graph.nodes));
  for (const auto& [delegate, nodes] : added) {
    graph.nodes[nodes.front()].operands = std::exchange(graph.nodes[delegate].operands, {});
    graph.nodes[nodes.back()].results = std::exchange(graph.nodes[delegate].results, {});
    heirs[delegate] = nodes.back();
  }
  for (Node& node : graph.nodes) {
    for (Edge& operand : node.operands) operand.node = heirs[operand.node];
  }
  for (listing::Arena& arena : graph.arenas) {
    for (listing::Allocation& allocation : arena.allocations) {
      allocation.value.node = heirs[allocation.value.node];
      allocation.last_use = heirs[allocation.last_use];
    }
  }
}

}  // namespace

void add_event_nodes(listing::Graph& graph, std::span<const RecordedCall* const> calls) {
  listing::GraphEditor editor(graph);
  std::vector<int64_t> keys = identity_order(editor.size());
  std::map<Index, std::vector<Index>> held;
  for (Index node = 0; node < editor.size(); ++node) held[editor[node].parent].push_back(node);
  std::map<Index, std::vector<Index>> added;
  for (const RecordedCall* call : calls) {
    for (const Step& step : call->steps) {
      if (step.inner.empty()) continue;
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
    give_origins(graph, delegate, held[delegate], nodes);
  }
  hand_over_edges(graph, added);
  editor.sort(keys);
}

}  // namespace taper::inspect
