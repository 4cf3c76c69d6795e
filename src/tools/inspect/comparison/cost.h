// What a part of a graph costs.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "tools/inspect/comparison/side.h"

namespace taper::comparison {

struct Cost {
  /// Its part of a typical call. It is unknown if the graph has no runs.
  std::optional<double> typical_ms;
  std::vector<double> milliseconds;  ///< Its part of a mean call, in each iteration.
  int64_t weight_bytes = 0;
  int64_t result_bytes = 0;     ///< Of what it computes for other layers.
  std::optional<double> error;  ///< The largest of its nodes' own errors.

  Cost& operator+=(const Cost& other);
};

/// 0 for what only rounding leaves over of a difference of times.
double without_dust(double milliseconds);

/// The mean in each iteration, of one time for each run. Calls of unlike sizes then add no spread.
std::vector<double> per_iteration(const InspectedGraph& graph, std::span<const double> times);

/// Whether the difference between two times could be that between two runs of one program.
bool is_within_spread(const Both<Cost>& costs);

/// Charges each constant of a graph once, to the first who asks.
class Accountant {
 public:
  explicit Accountant(const Side& side) : side_(side), graph_(side.graph) {}

  /// The nodes, and the constants that are among them or that they read.
  Cost charge(std::span<const Index> nodes);
  /// All that was not yet charged.
  Cost charge_rest();

 private:
  int64_t charge_constant(Index node);
  bool is_read_outside(listing::Edge value, const std::set<Index>& layer) const;

  const Side& side_;
  const InspectedGraph& graph_;
  std::set<Index> charged_;
  /// Tied weights, and those that two delegates share, are several nodes with one address.
  std::set<std::pair<const void*, int64_t>> storages_;
};

}  // namespace taper::comparison
