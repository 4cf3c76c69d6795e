// Well-known networks at batch 1, built in memory with random weights and folded batch norms.
#pragma once

#include "workload.h"

namespace taper::benchmark {

std::vector<std::string> network_names();
Workload make_network(const std::string& name, Scale scale);

}  // namespace taper::benchmark
