#pragma once

#include <string>
#include <vector>

#include "tools/bench/results/results.h"

namespace taper::bench {

/// A web page that needs no other file. Results of one commit are joined, and of an entry that is
/// repeated the last stands. Commits go by their times if all have one, else in the given order.
std::string render_report(const std::vector<Results>& files);

}  // namespace taper::bench
