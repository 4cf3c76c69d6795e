#pragma once

#include <memory>
#include <vector>

#include "engines/cpu/concat_slots.h"
#include "engines/cpu/constant_cache.h"
#include "engines/cpu/fusion.h"

namespace taper::cpu {

/// All that is decided of a graph before its sizes are known. Every plan of the graph starts here.
struct FusedGraph {
  /// A convolution that may run as one with the depthwise filter or the leaky ReLU after it, if the
  /// sizes suit that.
  struct Feed {
    size_t feeder;  ///< These two index `groups`.
    size_t reader;
    Group fused;
  };

  /// Takes a graph from `adapt`. `carried_count` is as for `Engine::prepare`.
  FusedGraph(const Graph& graph, int64_t carried_count);

  int64_t carried;
  std::vector<Group> groups;
  std::vector<Feed> feeds;
  std::vector<bool> in_place;  ///< From `find_updates_in_place`.
  ConcatSlots concat_slots;
  /// As the body of a recurrent layer has, whose weights then have the cache to themselves.
  bool has_one_gemm;
  std::shared_ptr<ConstantCache> constants;
};

}  // namespace taper::cpu
