#pragma once

#include <string>
#include <vector>

#include "tools/bench/results/results.h"

namespace taper::bench {

/// A web page that needs no other file. Files of one commit are joined, unless they repeat an
/// entry: then they are runs of their own. Commits go by their times if all have one, else in the
/// given order. Each is compared with the one before it.
std::string render_report(const std::vector<Results>& files, double threshold);

}  // namespace taper::bench
