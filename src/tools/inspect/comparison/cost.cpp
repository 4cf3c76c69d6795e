#include "tools/inspect/comparison/cost.h"

#include <algorithm>
#include <cmath>

namespace taper::comparison {
namespace {

using listing::Node;

/// The middle halves of fewer runs than this often miss each other by chance.
constexpr size_t kFewRuns = 12;

/// The middle half, or all if there are few.
std::pair<double, double> range_of(std::vector<double> times) {
  std::ranges::sort(times);
  const size_t dropped = times.size() < kFewRuns ? 0 : times.size() / 4;
  return {times[dropped], times[times.size() - 1 - dropped]};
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

bool is_within_spread(const Both<Cost>& costs) {
  const auto& [before, after] = costs;
  if (before.milliseconds.empty() || after.milliseconds.empty()) return false;
  const auto [low_before, high_before] = range_of(before.milliseconds);
  const auto [low_after, high_after] = range_of(after.milliseconds);
  return low_before <= high_after && low_after <= high_before;
}

Cost Accountant::charge(std::span<const Index> nodes) {
  Cost cost;
  cost.milliseconds.resize(graph_.runs.size());
  if (!graph_.runs.empty()) cost.typical_ms = 0;
  for (const Index index : nodes) {
    const Node& node = graph_.graph.nodes[index];
    cost.weight_bytes += charge_constant(index);
    charged_.insert(index);
    for (const listing::Edge& operand : node.operands)
      cost.weight_bytes += charge_constant(operand.node);
    if (node.kind == Node::Call || node.kind == Node::Delegate) {
      for (const listing::Result& result : node.results) cost.result_bytes += result.bytes;
    }
    const inspect::Measurement& measured = graph_.measurements[index];
    cost.error = worse_of(cost.error, measured.error);
    if (!cost.typical_ms) continue;
    *cost.typical_ms += measured.typical_ms;
    // Of a node in a branch, it is not known in which calls it ran.
    const bool is_in_each = measured.milliseconds.size() == cost.milliseconds.size();
    for (size_t run = 0; run < cost.milliseconds.size(); ++run)
      cost.milliseconds[run] += is_in_each ? measured.milliseconds[run] : measured.typical_ms;
  }
  if (cost.typical_ms) cost.typical_ms = without_dust(*cost.typical_ms);
  return cost;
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
