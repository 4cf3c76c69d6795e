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
};

using Rewritten = std::optional<Value>;

/// Looks at a value, whose operands are already rewritten, and may build a better one of its type.
using Pattern = std::function<Rewritten(Value, const Uses&)>;

/// Applies a pattern everywhere until it no longer matches. A replacement inherits the origins of
/// the nodes that it makes unnecessary, earliest first.
Graph rewrite(Graph graph, const Pattern& pattern);

}  // namespace taper
