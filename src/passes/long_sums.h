// Which float32 sums are too long to be added term by term.
//
// Such a sum's error grows with its length. Where the terms are alike, as in a flat image, the
// roundings do not cancel, and each thousand terms cost about 1e-5 of the result.
#pragma once

#include "graph/graph.h"

namespace taper {

/// Up to this many terms, no sum needs care.
inline constexpr int64_t kShortSum = 1024;

/// The most terms in one of a node's float32 sums, at its largest sizes, or 0 if it has no sum.
int64_t most_terms(const Graph& graph, NodeId id);

/// Whether a node's sums are long enough for accuracy to come before a delegate's speed.
bool has_long_sums(const Graph& graph, NodeId id);

/// Why a delegate is not given such a node.
inline constexpr const char* kWhyLongSums = "its sums are too long to add up in float32";

}  // namespace taper
