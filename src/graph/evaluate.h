// The reference semantics: plain kernels that compute in double or int64.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/layout.h"
#include "graph/graph.h"

namespace taper {

/// The result of a node whose sizes are fixed. It may be a view of an operand.
Tensor evaluate(const Node& node, std::span<const Tensor> operands);

/// The values of `targets`, given those of the graph's inputs. Constant nodes need no inputs.
/// `on_done` is called after each node.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const NodeId> targets,
                             std::span<const Tensor> inputs = {},
                             const std::function<void(NodeId)>& on_done = {});

/// Where a view's elements lie, given its operand's layout. Nothing if it needs a copy.
std::optional<Layout> view_layout(const Primitive& view, const Layout& operand);

Tensor evaluate_constant(const Graph& graph, NodeId id);

/// Lets the system have back the mapped weights that a constant node is computed from.
void release_sources(const Graph& graph, NodeId id);

}  // namespace taper
