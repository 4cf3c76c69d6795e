#pragma once

#include <map>
#include <string>
#include <vector>

#include "listing/spelling.h"

namespace taper::listing {

/// Adds nodes to a graph, and keeps the promises that `Graph` makes of names and order.
class GraphEditor {
 public:
  explicit GraphEditor(Graph& graph);

  Index size() const { return std::ssize(graph_.nodes); }
  /// Until the next `add`.
  Node& operator[](Index index) { return graph_.nodes[index]; }

  /// A name that is taken gets a suffix.
  Index add(Node node);
  /// Also notes its site.
  Index add_instruction(Node node);
  /// Such as "%x" or "%topk_3[1]". There are several sources after a branch.
  Operand refer_to(const std::vector<Edge>& sources) const;

  /// Sorts the nodes by their keys, and renumbers all that refers to them. Ties keep their order.
  void sort(const std::vector<int64_t>& keys);
  /// Moves inputs, and then states, to the front.
  void lead_with_inputs();

 private:
  Graph& graph_;
  std::map<std::string, int64_t> name_uses_;
};

}  // namespace taper::listing
