#include "tools/inspect/comparison/cost.h"

#include <algorithm>
#include <cmath>

namespace taper::comparison {
namespace {

using listing::Node;

/// The middle halves of fewer runs than this often miss each other by chance.
constexpr size_t kFewRuns = 12;

/// The middle half of some times, or all if there are few.
struct Range {
  double low;
  double median;
  double high;
};

Range range_of(std::vector<double> times) {
  std::ranges::sort(times);
  const size_t last = times.size() - 1;
  const size_t dropped = times.size() < kFewRuns ? 0 : times.size() / 4;
  return {times[dropped], (times[last / 2] + times[times.size() / 2]) / 2, times[last - dropped]};
}

/// A NaN is as wrong as can be.
std::optional<double> worse_of(std::optional<double> a, std::optional<double> b) {
  return b && std::isnan(*b) ? INFINITY : std::max(a, b);
}

}  // namespace

double without_dust(double milliseconds) {
  return std::abs(milliseconds) < 1e-9 ? 0 : milliseconds;
}

Cost& Cost::operator+=(const Cost& other) {
  if (other.typical_ms) typical_ms = typical_ms.value_or(0) + *other.typical_ms;
  milliseconds.resize(other.milliseconds.size());
  std::ranges::transform(milliseconds, other.milliseconds, milliseconds.begin(), std::plus());
  weight_bytes += other.weight_bytes;
  result_bytes += other.result_bytes;
  error = worse_of(error, other.error);
  return *this;
}

std::vector<double> per_iteration(const InspectedGraph& graph, std::span<const double> times) {
  std::vector<double> means;
  double calls = 0;
  for (size_t run = 0; run < times.size(); ++run) {
    if (means.empty() || !graph.runs[run].continues_pass) {
      means.push_back(0);
      calls = 0;
    }
    means.back() += (times[run] - means.back()) / ++calls;
  }
  return means;
}

bool is_within_spread(const Both<Cost>& costs) {
  const auto& [before, after] = costs;
  if (before.milliseconds.empty() || after.milliseconds.empty()) return false;
  const Range first = range_of(before.milliseconds);
  const Range second = range_of(after.milliseconds);
  if (first.low <= second.high && second.low <= first.high) return true;
  // A typical time is a mean, so a few stalls in one layer can make most of its change.
  const double change = after.typical_ms.value_or(0) - before.typical_ms.value_or(0);
  return change == 0 || (second.median - first.median) / change < 0.5;
}

Cost Accountant::charge(std::span<const Index> nodes) {
  Cost cost;
  std::vector<double> times(graph_.runs.size());
  const std::set<Index> layer(nodes.begin(), nodes.end());
  if (!graph_.runs.empty()) cost.typical_ms = 0;
  for (const Index index : nodes) {
    const Node& node = graph_.graph.nodes[index];
    cost.weight_bytes += charge_constant(index);
    charged_.insert(index);
    for (const listing::Edge& operand : node.operands)
      cost.weight_bytes += charge_constant(operand.node);
    if (side_.computes(index) && !side_.is_constant[index]) {
      for (Index k = 0; k < std::ssize(node.results); ++k)
        cost.result_bytes += is_read_outside({index, k}, layer) ? node.results[k].bytes : 0;
    }
    const inspect::Measurement& measured = graph_.measurements[index];
    cost.error = worse_of(cost.error, measured.error);
    if (!cost.typical_ms) continue;
    *cost.typical_ms += measured.typical_ms;
    // Of a node in a branch, it is not known in which calls it ran.
    const bool is_in_each = measured.milliseconds.size() == times.size();
    for (size_t run = 0; run < times.size(); ++run)
      times[run] += is_in_each ? measured.milliseconds[run] : measured.typical_ms;
  }
  cost.milliseconds = per_iteration(graph_, times);
  if (cost.typical_ms) cost.typical_ms = without_dust(*cost.typical_ms);
  return cost;
}

/// Directly, or through the layer's own glue. What stays inside depends on how the layer was
/// decomposed, and a runtime may never store it.
bool Accountant::is_read_outside(listing::Edge value, const std::set<Index>& layer) const {
  std::vector<Index> readers = graph_.consumers[value.node];
  std::erase_if(readers, [&](Index reader) {
    return std::ranges::count(side_[reader].operands, value) == 0;
  });
  for (std::set<Index> seen; !readers.empty();) {
    const Index reader = readers.back();
    readers.pop_back();
    if (!layer.contains(reader)) {
      // An open delegate only passes its operands on to its calls.
      if (side_[reader].kind != Node::Delegate || side_.computes(reader)) return true;
    } else if (side_[reader].kind == Node::Output) {
      return true;
    } else if (side_.roles[reader] == Role::Glue && seen.insert(reader).second) {
      std::ranges::copy(graph_.consumers[reader], std::back_inserter(readers));
    }
  }
  return false;
}

Cost Accountant::charge_rest() {
  std::vector<Index> rest;
  for (Index node = 0; node < std::ssize(graph_.graph.nodes); ++node) {
    if (!charged_.contains(node)) rest.push_back(node);
  }
  return charge(rest);
}

int64_t Accountant::charge_constant(Index node) {
  const Node& constant = graph_.graph.nodes[node];
  if (constant.kind != Node::Constant || !charged_.insert(node).second) return 0;
  int64_t bytes = 0;
  for (const listing::Result& result : constant.results) {
    if (!result.data || storages_.emplace(result.data->data(), result.bytes).second)
      bytes += result.bytes;
  }
  return bytes;
}

}  // namespace taper::comparison
