#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// Finds how large a size can be in a call that passes the graph's checks.
///
/// Intervals alone take each use of a symbol to vary by itself, so that `640 * h // max(h, w)`
/// seems to reach 640 times the largest h. This search is a branch and bound: it keeps halving the
/// part of the symbols' ranges that has the highest bound, and drops parts in which a check fails.
class SizeSearch {
 public:
  /// The graph must outlive the search.
  explicit SizeSearch(const Graph& graph);

  /// An upper bound, which is at most the size's own. It is the true maximum if the search has
  /// steps enough, and intervals for each function. Calls that divide by zero do not count.
  int64_t largest(const Size& size) const;
  /// Later searches take the symbol to lie in this range.
  void narrow(const std::string& symbol, Bounds bounds) { narrowed_[symbol] = bounds; }

 private:
  class Problem;

  /// A node of one element that follows from sizes alone.
  struct Formula {
    Symbols free;  ///< The symbols that it depends on, and that have no formula themselves.
    int64_t depth = 0;

    void include(const Formula& part) {
      free.insert(part.free.begin(), part.free.end());
      depth = std::max(depth, part.depth + 1);
    }
  };

  Formula formula_of(const Size& size) const;
  void add_if_formula(NodeId id);

  const Graph& graph_;
  Symbols narrowed_;
  std::map<NodeId, Formula> formulas_;
  std::map<std::string, NodeId> definitions_;  ///< Of the symbols that are bound to a formula.
  std::map<std::string, std::vector<NodeId>> conditions_;  ///< Of checks, by each free symbol.
};

}  // namespace taper
