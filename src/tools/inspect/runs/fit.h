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

/// Throws if the call is from another program, or from another build of it.
///
/// Where both have a hash, that decides. Otherwise a program must agree in every instruction. A
/// record is made before the last passes of ExecuTorch's compiler, which may rewrite operators, so
/// a few disagreements only raise a doubt.
Fit find_fit(const RecordedCall& call, std::span<const listing::Graph> graphs);

/// Finds the nodes of calls that fit a graph.
class Placer {
 public:
  explicit Placer(const listing::Graph& graph) : graph_(graph) {}

  /// The node of each step, or -1. It lasts until the next call.
  const std::vector<listing::Index>& nodes_of(const RecordedCall& call);
  /// That of an event inside the step of `holder`, or else `holder`.
  listing::Index node_of(const etdump::Event& event, listing::Index holder) const;

 private:
  const listing::Graph& graph_;
  const RecordedCall* latest_ = nullptr;
  std::vector<listing::Index> nodes_;
};

/// The base name of what a call runs, such as "add". Our records show some as other operators.
std::string_view called_by(const listing::Node& call);

}  // namespace taper::inspect
