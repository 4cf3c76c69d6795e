#include "graph/bound_graph.h"

#include <map>

#include "base/layout.h"

namespace taper {

BoundGraph::BoundGraph(const Graph& symbolic)
    : BoundGraph(symbolic, identity_order(symbolic.size())) {}

BoundGraph::BoundGraph(Graph symbolic, std::span<const NodeId> nodes)
    : graph_(std::move(symbolic)) {
  std::map<std::string, size_t> by_text;
  const auto add_use = [&](Size& size) {
    if (size.is_fixed()) return;
    const auto [entry, is_new] = by_text.try_emplace(to_string(size), expressions_.size());
    if (is_new) expressions_.push_back({size, {}});
    expressions_[entry->second].uses.push_back(&size);
  };
  for (const NodeId id : nodes) {
    Node& node = graph_.nodes[id];
    for (Size* size : node.op.sizes()) add_use(*size);
    for (Size& size : node.type.shape) add_use(size);
  }
}

const Graph& BoundGraph::bind(const Bindings& values) {
  for (const auto& [size, uses] : expressions_) {
    const int64_t value = size.substitute(values).value();
    for (Size* use : uses) *use = value;
  }
  return graph_;
}

}  // namespace taper
