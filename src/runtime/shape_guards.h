#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engines/engine.h"

namespace taper {

/// Tells whether a graph that was compiled with dynamic shapes holds at some sizes. Type rules,
/// limits and engines reject only what is wrong at every size, so they must be asked again.
///
/// Most type rules are proven for all sizes, and only an empty or a huge tensor can meet a limit or
/// trouble an engine. So at ordinary sizes, few nodes are looked at or none.
class ShapeGuards {
 public:
  /// `engines` has the one that runs each node, or null. The types of `wanted` are needed too. The
  /// graph must outlive this.
  ShapeGuards(const Graph& graph, std::vector<const Engine*> engines, std::vector<NodeId> wanted);

  /// The graph, in which those types are fixed. Null if it does not hold at these sizes.
  const Graph* bind(const Bindings& sizes);

 private:
  /// Some nodes to check, and a graph in which they can be.
  struct Checks {
    std::vector<NodeId> nodes;
    std::unique_ptr<BoundGraph> graph;
  };
  /// Stands for the tensors with the same dynamic dimensions.
  struct Extent {
    Shape dynamic;
    double most_fixed;  ///< The largest product of their other dimensions.
  };

  Checks checks_of(bool only_unproven) const;
  bool are_ordinary(const Bindings& sizes) const;

  const Graph& graph_;
  std::vector<const Engine*> engines_;
  std::vector<NodeId> wanted_;
  std::vector<Extent> extents_;
  Checks unproven_;
  Checks all_;  ///< Made when it is first needed.
};

}  // namespace taper
