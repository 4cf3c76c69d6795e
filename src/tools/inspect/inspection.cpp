#include "tools/inspect/inspection.h"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>

#include "base/check.h"
#include "tools/inspect/runs/event_nodes.h"
#include "tools/inspect/runs/findings.h"
#include "tools/inspect/runs/fit.h"
#include "tools/inspect/runs/times.h"

namespace taper::inspect {
namespace {

using listing::Node;

void link(InspectedGraph& graph) {
  const std::vector<Node>& nodes = graph.graph.nodes;
  graph.consumers.resize(nodes.size());
  for (Index reader = 0; reader < std::ssize(nodes); ++reader) {
    for (const listing::Edge& operand : nodes[reader].operands) {
      std::vector<Index>& readers = graph.consumers[operand.node];
      if (readers.empty() || readers.back() != reader) readers.push_back(reader);
    }
  }
  const auto own_module = [&](Index node) {
    return nodes[node].origins.empty() ? "" : nodes[node].origins[0]->module;
  };
  for (Index node = 0; node < std::ssize(nodes); ++node) {
    const bool borrows = nodes[node].kind == Node::Constant && !graph.consumers[node].empty();
    const bool holds_many = nodes[node].kind == Node::Delegate;
    graph.modules.push_back(holds_many ? ""
                                       : own_module(borrows ? graph.consumers[node][0] : node));
  }
}

/// Groups in order of first appearance.
class Grouping {
 public:
  void add(const std::string& name, Index node) {
    const auto [position, is_new] = positions_.try_emplace(name, groups_.size());
    if (is_new) groups_.push_back({name, {}, {}});
    groups_[position->second].nodes.push_back(node);
  }

  std::vector<Group> timed(const std::vector<Measurement>& measurements) && {
    for (Group& group : groups_) {
      std::vector<double> times;
      for (const Index node : group.nodes) {
        const Measurement& measured = measurements[node];
        if (!measured.milliseconds.empty()) times.push_back(measured.typical_ms);
      }
      group.milliseconds = std::reduce(times.begin(), times.end());
      group.times = statistics_of(std::move(times));
    }
    return std::move(groups_);
  }

 private:
  std::map<std::string, size_t> positions_;
  std::vector<Group> groups_;
};

void group(InspectedGraph& graph) {
  Grouping types;
  Grouping modules;
  for (Index index = 0; index < std::ssize(graph.graph.nodes); ++index) {
    const Node& node = graph.graph.nodes[index];
    if (!is_operator(node)) continue;
    types.add(node.op, index);
    const std::string& path = graph.modules[index];
    for (size_t end = 0; !path.empty() && end != std::string::npos;) {
      end = path.find('.', end + 1);
      modules.add(path.substr(0, end), index);
    }
  }
  graph.by_type = std::move(types).timed(graph.measurements);
  graph.by_module = std::move(modules).timed(graph.measurements);
  std::ranges::stable_sort(graph.by_type, std::greater(), [](const Group& type) {
    return std::pair(type.milliseconds, type.nodes.size());
  });
}

InspectedGraph inspect_graph(listing::Graph listed, const std::vector<const RecordedCall*>& calls) {
  add_event_nodes(listed, calls);
  InspectedGraph graph;
  graph.graph = std::move(listed);
  graph.measurements.resize(graph.graph.nodes.size());
  add_times(graph, calls);
  add_findings(graph, calls);
  graph.are_runs_cold = !graph.runs.empty() && std::ranges::all_of(calls, [](const auto* call) {
    return call->whole.note && call->whole.note->verdict;
  });
  link(graph);
  group(graph);
  return graph;
}

}  // namespace

bool is_operator(const Node& node) {
  return node.kind == Node::Call || node.kind == Node::Delegate || node.kind == Node::Control;
}

std::string range_text(const listing::Symbol& symbol) {
  return symbol.max ? fmt::format("{} ≤ {} ≤ {}", symbol.min, symbol.name, *symbol.max)
                    : fmt::format("{} ≤ {}", symbol.min, symbol.name);
}

std::string verdict_text(const InspectedGraph& graph) {
  if (!graph.verdict) return "";
  return fmt::format("{}: {}", graph.verdict->is_right ? "right" : "wrong", graph.verdict->text);
}

Inspection inspect(listing::Listing listing, std::span<const std::filesystem::path> dumps,
                   std::string run_name) {
  Inspection inspection{
      std::move(run_name), std::move(listing.format), {}, std::move(listing.file)};
  std::deque<RecordedCall> calls;
  std::vector<std::vector<const RecordedCall*>> calls_by_graph(listing.graphs.size());
  for (const std::filesystem::path& path : dumps) {
    std::string doubt;
    std::optional<Fit> fit;
    for (RecordedCall& call : read_calls(path)) {
      try {
        if (!fit || !are_alike(calls.back(), call)) fit = find_fit(call, listing.graphs);
        calls_by_graph[fit->graph].push_back(&calls.emplace_back(std::move(call)));
        if (doubt.empty()) doubt = fit->doubt;
      } catch (const Error& error) {
        throw with_context(error, path.native());
      }
    }
    if (!doubt.empty()) {
      inspection.warnings.push_back(
          fmt::format("{} may be from another program: {}", path.filename().native(), doubt));
    }
  }
  for (size_t k = 0; k < listing.graphs.size(); ++k)
    inspection.graphs.push_back(inspect_graph(std::move(listing.graphs[k]), calls_by_graph[k]));
  return inspection;
}

}  // namespace taper::inspect
