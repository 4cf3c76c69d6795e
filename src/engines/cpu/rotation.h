// Finds rotary position embeddings, in the ways that models spell them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace taper::cpu {

/// Turns pairs (a, b) into (a cos - b sin, b cos + a sin), and joins those along the last axis.
struct Rotation {
  NodeId a;  ///< Of rank 4, as are the other three, which broadcast to it.
  NodeId b;
  /// Their last axis is as long as a's, or has a half for each of the two results.
  NodeId cos;
  NodeId sin;
  /// Whether the two results of a pair are neighbors, along a fifth axis.
  bool is_interleaved;
};

struct FoundRotation {
  Rotation rotation;
  std::vector<NodeId> nodes;  ///< In order. Nothing else uses any but the last.
};

/// `uses` is from `count_uses`.
std::optional<FoundRotation> rotation_ending_in(const Graph& graph, std::span<const int64_t> uses,
                                                NodeId id);

}  // namespace taper::cpu
