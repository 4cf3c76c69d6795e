#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace taper {

/// A buffer that is needed from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes;
  int64_t first;
  int64_t last;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;  ///< One for each buffer.
  int64_t bytes = 0;
};

/// Places buffers in one arena so that none overlap while they are alive. Low addresses are reused
/// first, which keeps the working set in cache.
MemoryPlan plan_memory(std::span<const Lifetime> buffers, int64_t alignment);

/// The same, but a place is reused only by buffers of its own size. That takes more memory. Threads
/// that split such buffers alike each write where they wrote before, and so need not take cache
/// lines from each other.
MemoryPlan plan_memory_by_size(std::span<const Lifetime> buffers, int64_t alignment);

/// For each node, whether it is an `Update` or a `Scatter` that may write into its first operand,
/// because nothing reads that, or a view of it, afterwards. Node k runs at time `times[k]`.
/// Of the graph's inputs, only the last `carried` may be written.
std::vector<bool> find_updates_in_place(const Graph& graph, std::span<const int64_t> times,
                                        int64_t carried);

}  // namespace taper
