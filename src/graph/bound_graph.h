#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// A graph with dynamic shapes, whose sizes are overwritten with their values for each new shape.
/// Unlike `specialize`, that builds, checks and folds nothing, and nodes keep their ids.
class BoundGraph {
 public:
  explicit BoundGraph(const Graph& symbolic);
  /// Only these nodes are bound. The others stay symbolic.
  BoundGraph(Graph symbolic, std::span<const NodeId> nodes);
  BoundGraph(const BoundGraph&) = delete;
  BoundGraph& operator=(const BoundGraph&) = delete;
  ~BoundGraph() = default;

  /// The graph at these values, which cover all its symbols. It holds until the next call.
  const Graph& bind(const Bindings& values);

 private:
  /// One distinct size, and everywhere that it occurs.
  struct Expression {
    Size size;
    std::vector<Size*> uses;
  };

  Graph graph_;
  std::vector<Expression> expressions_;
};

}  // namespace taper
