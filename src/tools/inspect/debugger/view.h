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
  View(const InspectedGraph& graph, int64_t width, bool verbose);

  const InspectedGraph& graph() const { return graph_; }
  const listing::Node& node(Index index) const { return graph_.graph.nodes[index]; }
  Index node_count() const { return std::ssize(graph_.graph.nodes); }
  int64_t width() const { return width_; }
  bool is_verbose() const { return verbose_; }

  /// Whether any node has a time.
  bool is_timed() const { return is_timed_; }
  double mean_milliseconds(Index index) const;
  /// All of a graph's times are in one unit, which suits their sum.
  std::string unit() const;
  std::string time(double milliseconds) const;
  /// A time as a share of that of all nodes.
  std::string share(double milliseconds) const;
  /// Such as "mean 1.200 ms, min 1.100, p10 1.150, p90 1.250, max 1.300".
  std::string times(const Statistics& statistics) const;

 private:
  const InspectedGraph& graph_;
  int64_t width_;
  bool verbose_;
  bool is_timed_ = false;
  double total_milliseconds_ = 0;
};

/// Whether it is a call, a delegate or a control node.
bool is_operator(const listing::Node& node);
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

std::vector<const Group*> all_of(const std::vector<Group>& groups);

}  // namespace taper::inspect
