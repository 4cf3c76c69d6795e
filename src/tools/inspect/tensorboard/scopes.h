#pragma once

#include <string>
#include <vector>

#include "tools/inspect/inspection.h"

namespace taper::inspect {

/// A node under the name that TensorBoard knows it by.
struct ScopedNode {
  const InspectedGraph* graph;
  Index index;
  /// Unique in the run, such as "layer1/0/conv1/convolution_1". Its scopes are its graph if there
  /// are several, then the delegates, control nodes and bodies that hold it, and then its
  /// modules.
  std::string name;
};

/// Graph by graph, each in the order of its nodes.
std::vector<ScopedNode> scoped_nodes(const Inspection& inspection);

}  // namespace taper::inspect
