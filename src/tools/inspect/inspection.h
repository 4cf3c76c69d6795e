// A listing with the runs of ETDumps attached: all that the page, the debugger and TensorBoard
// show.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/statistics.h"
#include "formats/etdump.h"
#include "listing/listing.h"

namespace taper::inspect {

using listing::Index;

/// What the runs say of a node. What they do not say is empty or 0.
struct Measurement {
  /// One time for each call in which it ran, with the iterations of a loop summed. That of a node
  /// which holds others is only what they leave unexplained, so that the times of any nodes can be
  /// added.
  std::vector<double> milliseconds;
  /// Its part of `InspectedGraph::typical_call_ms`: the one time that every view shows for it.
  double typical_ms = 0;
  std::string engine;
  std::string kernel;     ///< The fused kernel that ran it.
  Index fused_into = -1;  ///< The node that has that kernel's time, if another does.
  // In a typical call.
  double flops = 0;
  double bytes = 0;
  /// The error that is its own, rather than inherited.
  std::optional<double> error;
  bool is_first_wrong = false;
};

/// An event on a timeline.
struct Span {
  std::string name;
  Index node;  ///< Or -1.
  /// 0 for a whole call, 1 for an instruction, 2 inside a delegate, and 3 on its device.
  int64_t depth;
  double start_ms;  ///< From the start of its call.
  double milliseconds;
};

struct Run {
  double milliseconds;
  std::vector<Span> spans;  ///< By start.
  /// It is in the same iteration as the run before it, with the next set of inputs.
  bool continues_pass = false;
};

/// Nodes of one operator type, or in and below one module.
struct Group {
  std::string name;
  std::vector<Index> nodes;
  /// Over its nodes' typical times. Their sum is `milliseconds`.
  Statistics times;
  double milliseconds = 0;
};

struct InspectedGraph {
  /// Events that are no call of the file's have become nodes.
  listing::Graph graph;
  std::vector<Measurement> measurements;  ///< One for each node.
  std::vector<Run> runs;
  bool are_runs_cold = false;  ///< They are a check's, for want of any other.
  /// The mean of the typical calls, as in a profile. The nodes' typical times and
  /// `between_nodes_ms` add up to it.
  double typical_call_ms = 0;
  double between_nodes_ms = 0;
  /// From a dump of `taper check`.
  std::optional<etdump::Verdict> verdict;

  /// The dotted path of the node's module, or "". A constant is in the module of its first reader.
  std::vector<std::string> modules;
  std::vector<std::vector<Index>> consumers;  ///< For each node, ascending.
  /// Groups of the operators. Slowest first, and then largest first.
  std::vector<Group> by_type;
  /// Every module that holds any of those, in order of appearance, and so parents first.
  std::vector<Group> by_module;
};

struct Inspection {
  std::string run_name;
  std::string format;
  std::vector<InspectedGraph> graphs;
  listing::Share file;
  std::vector<std::string> warnings = {};
};

/// Whether it is a call, a delegate or a control node.
bool is_operator(const listing::Node& node);
/// Such as "2 ≤ n ≤ 32".
std::string range_text(const listing::Symbol& symbol);
/// Such as "wrong: ...", or "" if no check says.
std::string verdict_text(const InspectedGraph& graph);

/// Throws if a dump is from another program.
Inspection inspect(listing::Listing listing, std::span<const std::filesystem::path> dumps,
                   std::string run_name);

}  // namespace taper::inspect
