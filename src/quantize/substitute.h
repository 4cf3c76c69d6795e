#pragma once

#include "quantize/recipe.h"

namespace taper {

/// Puts the chosen form of each weight into the graphs in which it was found.
class Substitution {
 public:
  /// The weights and the recipe must outlive it.
  Substitution(const std::vector<Weight>& weights, const Recipe& recipe, const Target& target);

  /// The graph with other outputs, which are nodes of the original. It is not yet optimized.
  Graph apply(const Graph& graph, std::vector<NodeId> outputs) const;
  Graph apply(const Graph& graph) const { return apply(graph, graph.outputs); }

 private:
  using Place = std::pair<const Graph*, NodeId>;

  std::map<Place, std::pair<const Layer*, const Treatment*>> layers_;
  std::map<Place, const std::vector<float>*> smoothed_norms_;
  std::map<Place, const std::vector<float>*> corrected_biases_;
  std::set<Place> rounded_tables_;
  Target target_;
};

}  // namespace taper
