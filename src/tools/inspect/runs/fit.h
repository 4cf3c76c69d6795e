// Which graph a recorded call is of, and which of its nodes ran.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/inspect/runs/recorded_call.h"

namespace taper::inspect {

struct Fit {
  size_t graph;
  /// The first way in which the call does not suit the graph, or "".
  std::string doubt;
};

/// Throws if the call is from another program.
///
/// A program must agree in every instruction. A record is made before the last passes of
/// ExecuTorch's compiler, which may rewrite operators, so a few disagreements only raise a doubt.
Fit find_fit(const RecordedCall& call, std::span<const listing::Graph> graphs);

/// The node of each step, or -1: a record has none for some instructions.
std::vector<listing::Index> nodes_run(const RecordedCall& call, const listing::Graph& graph);

}  // namespace taper::inspect
