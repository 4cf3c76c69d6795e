// A graph as the debugger sees it: its times, and its nodes in various selections.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/inspect/inspection.h"

namespace taper::inspect {

/// A graph, and how to show it.
class View {
 public:
  View(const InspectedGraph& graph, int64_t width, bool verbose)
      : graph_(graph), width_(width), verbose_(verbose) {}

  const InspectedGraph& graph() const { return graph_; }
  const listing::Node& node(Index index) const { return graph_.graph.nodes[index]; }
  Index node_count() const { return std::ssize(graph_.graph.nodes); }
  int64_t width() const { return width_; }
  bool is_verbose() const { return verbose_; }

  bool is_timed() const { return !graph_.runs.empty(); }
  double typical_ms(Index index) const { return graph_.measurements[index].typical_ms; }
  /// All of a graph's times are in one unit, which suits a call.
  std::string unit() const;
  std::string time(double milliseconds) const;
  /// A time as a share of a typical call.
  std::string share(double milliseconds) const;
  /// Such as "mean 1.200 ms, min 1.100, p10 1.150, p90 1.250, max 1.300".
  std::string times(const Statistics& statistics) const;

 private:
  const InspectedGraph& graph_;
  int64_t width_;
  bool verbose_;
};

/// The types of its results, or of what an output gives back.
std::string types_of(const View& view, Index index);
int64_t bytes_of(const listing::Node& node);

std::vector<Index> nodes_of(const View& view, listing::Node::Kind kind);
/// In order of execution.
std::vector<Index> operators_of(const View& view);
std::vector<Index> slowest_first(const View& view, std::vector<Index> nodes);

/// The node, and all that it holds at any depth.
std::vector<Index> with_contents(const View& view, Index index);
/// The other nodes that `members` read, in order of first use.
std::vector<Index> producers_of(const View& view, std::span<const Index> members);
/// The other nodes that read `members`, likewise.
std::vector<Index> consumers_of(const View& view, std::span<const Index> members);
/// The nodes that give a state new values.
std::vector<Index> writers_of(const View& view, Index state);

std::vector<const Group*> all_of(const std::vector<Group>& groups);

}  // namespace taper::inspect
