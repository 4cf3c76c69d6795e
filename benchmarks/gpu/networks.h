// Well-known networks at batch 1, built in memory with random weights and folded batch norms.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace taper::benchmark {

struct Network {
  Graph graph;
  Tensor input;
};

std::vector<std::string> network_names();
Network make_network(const std::string& name);

}  // namespace taper::benchmark
