#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/etdump.h"
#include "listing/listing.h"
#include "tools/profile/recording.h"

namespace taper::profile {

/// What `taper check` found of a node.
struct Finding {
  Origins origins;
  double error;
  bool is_first_wrong = false;
};

/// The calls of one method, and what `taper check` made of them. A check may have finished none.
struct RecordedMethod {
  listing::Graph listing;
  Recording recording;
  std::vector<Finding> findings = {};
  std::optional<etdump::Verdict> verdict = {};
};

/// An ETDump of the calls of one or more methods.
///
/// A dump is keyed by instruction, so a fused kernel's time goes to its heaviest, and the others
/// get events of no length. The iterations of a loop are summed, and events are put in program
/// order: ExecuTorch's Inspector keeps only the last iteration, and merges only runs with the same
/// events. The instructions of a body that did not run have none.
std::string dump(const std::vector<RecordedMethod>& methods);

}  // namespace taper::profile
