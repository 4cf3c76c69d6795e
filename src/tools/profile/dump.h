#pragma once

#include <string>
#include <vector>

#include "tools/listing/listing.h"
#include "tools/profile/recording.h"

namespace taper::profile {

/// What `taper check` found of a node.
struct Finding {
  Origins origins;
  double error;
  bool is_first_wrong = false;
};

/// An ETDump of the calls, which are of the listed method.
///
/// A dump is keyed by instruction, so a fused kernel's time goes to its heaviest, and the others
/// get events of no length. The iterations of a loop are summed, and events are put in program
/// order: ExecuTorch's Inspector keeps only the last iteration, and merges only runs with the same
/// events.
std::string dump(const Recording& recording, const listing::Graph& method,
                 const std::vector<Finding>& findings = {});

}  // namespace taper::profile
