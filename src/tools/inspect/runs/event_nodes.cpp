#include "tools/inspect/runs/event_nodes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/layout.h"
#include "formats/xnnpack.h"
#include "listing/common_origin.h"
#include "listing/graph_editor.h"
#include "tools/inspect/runs/fit.h"
#include "tools/inspect/runs/xnnpack_kernels.h"

namespace taper::inspect {
namespace {

using listing::Edge;
using listing::Index;
using listing::Node;

class EventNodes {
 public:
  explicit EventNodes(listing::Graph& graph)
      : graph_(graph),
        editor_(graph),
        keys_(identity_order(editor_.size())),
        first_output_(std::ranges::find(graph.nodes, Node::Output, &Node::kind) -
                      graph.nodes.begin()) {
    for (Index node = 0; node < editor_.size(); ++node) {
      if (editor_[node].kind == Node::Call) listed_[editor_[node].parent].push_back(node);
    }
  }

  /// `node` is -1 if the graph has none for the step.
  void add(const Step& step, Index node) {
    const bool is_wrong = step.whole.note && step.whole.note->is_first_wrong;
    if (node < 0 && (step.whole.end > step.whole.start || is_wrong)) node = node_for(step);
    if (node >= 0 && editor_[node].kind == Node::Delegate) add_inner(step, node);
  }

  void finish() {
    std::vector<Index> heirs = identity_order(editor_.size());
    for (const auto& [delegate, nodes] : added_) {
      if (!listed_[delegate].empty()) continue;
      chain(delegate, nodes);
      heirs[delegate] = nodes.back();
    }
    for (Node& node : graph_.nodes) {
      for (Edge& operand : node.operands) operand.node = heirs[operand.node];
    }
    for (listing::Arena& arena : graph_.arenas) {
      for (listing::Allocation& allocation : arena.allocations) {
        allocation.value.node = heirs[allocation.value.node];
        allocation.last_use = heirs[allocation.last_use];
      }
    }
    editor_.sort(keys_);
  }

 private:
  /// It comes after the node at `key`.
  Index add_node(const listing::Site& site, Node node, Index key) {
    node.metadata = {{"event", site.call}};
    keys_.push_back(key);
    return (graph_.sites[site] = {editor_.add(std::move(node))})[0];
  }

  Index node_for(const Step& step) {
    const listing::Site site = spare_site_of(step);
    if (const auto known = graph_.sites.find(site); known != graph_.sites.end())
      return known->second[0];
    const Node::Kind kind = step.kind() == Node::Delegate ? Node::Delegate : Node::Call;
    const std::string op = step.kernel.empty() ? operator_of(step.whole) : step.kernel;
    return add_node(site, {kind, site.call, op}, first_output_ - 1);
  }

  void add_inner(const Step& step, Index delegate) {
    const auto is_known = [&](const auto& event) { return graph_.sites.contains(site_of(event)); };
    if (std::ranges::all_of(step.inner, is_known)) return;
    std::vector<std::vector<Index>> matches(step.inner.size());
    if (editor_[delegate].op == xnn::kBackend)
      matches = match_kernels(graph_, listed_[delegate], step.inner);
    const Origins shared = editor_[delegate].origins.size() == 1
                               ? listing::common_origin(graph_, std::span(&delegate, 1))
                               : Origins();
    for (size_t k = 0; k < step.inner.size(); ++k) {
      const etdump::Event& event = step.inner[k];
      if (is_known(event)) continue;
      const listing::Site site = site_of(event);
      if (matches[k].size() == 1) {
        graph_.sites[site] = matches[k];
        continue;
      }
      const std::string op = operator_of(event);
      Node node{.kind = Node::Call,
                .name = site.call.starts_with(op) ? site.call : op,
                .op = op,
                .origins = matches[k].empty() ? shared : listing::common_origin(graph_, matches[k]),
                .parent = delegate,
                .instruction = event.instruction,
                .debug_handle = event.debug_handle};
      added_[delegate].push_back(add_node(site, std::move(node), keys_[delegate]));
    }
  }

  /// A node that holds others has no edges of its own.
  void chain(Index delegate, const std::vector<Index>& nodes) {
    editor_[nodes.front()].operands = std::exchange(editor_[delegate].operands, {});
    for (size_t k = 1; k < nodes.size(); ++k) {
      editor_[nodes[k - 1]].results = {{"unknown"}};
      editor_[nodes[k]].operands = {{nodes[k - 1]}};
    }
    editor_[nodes.back()].results = std::exchange(editor_[delegate].results, {});
  }

  listing::Graph& graph_;
  listing::GraphEditor editor_;
  std::vector<int64_t> keys_;  ///< For each node, to sort them by.
  Index first_output_;
  // The calls of each delegate.
  std::map<Index, std::vector<Index>> listed_;
  std::map<Index, std::vector<Index>> added_;
};

}  // namespace

void add_event_nodes(listing::Graph& graph, std::span<const RecordedCall* const> calls) {
  EventNodes added(graph);
  Placer placer(graph);
  for (const RecordedCall* call : calls) {
    for (size_t k = 0; const Index node : placer.nodes_of(*call)) added.add(call->steps[k++], node);
  }
  added.finish();
}

}  // namespace taper::inspect
