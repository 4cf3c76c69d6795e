#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/ops.h"

namespace taper {

/// How often each value is used in the graph that is being rewritten, by nodes to come too.
class Uses {
 public:
  bool is_single(Value value) const { return counts_[value.id()] == 1; }

  /// Adds to or takes from a value's count. A value that is not used does not use its operands.
  /// Returns the values that this left unused.
  std::vector<NodeId> change(Value value, int64_t amount);

 private:
  std::vector<int64_t> counts_;
  std::vector<std::pair<NodeId, int64_t>> pending_;  ///< Of `change`, which so allocates less.
};

using Emit = std::function<Value(Builder&, NodeId, const Values& operands)>;

/// Copies a graph node by node. `emit` gives each node's new value from its new operands. For an
/// effect that is the effect which replaces it, or any other value to drop it.
Graph rebuild(const Graph& graph, const Emit& emit);
/// What `emit` does for a node that stays as it is.
Value add_copy(Builder& builder, const Primitive& op, const Values& operands);
/// Replaces each body of the graph's branches and loops.
void transform_bodies(Graph& graph, const std::function<Graph(const Graph&)>& transform);

using Rewritten = std::optional<Value>;

/// Looks at a value, whose operands are already rewritten, and may build a better one of its type.
using Pattern = std::function<Rewritten(Value, const Uses&)>;

/// Applies a pattern everywhere, in bodies too, until it no longer matches. A replacement inherits
/// the origins of the nodes that it makes unnecessary: the heavy ones, to which a profile
/// charges its time, and then the others, earliest first. It leaves out any that the pattern
/// gave to another new node.
Graph rewrite(Graph graph, const Pattern& pattern);

}  // namespace taper
