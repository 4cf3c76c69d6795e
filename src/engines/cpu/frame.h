// What a step sees while it runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/integers.h"
#include "base/thread_pool.h"
#include "plan/placement.h"

namespace taper::cpu {

/// Each thread gets about this many tasks of a loop, so that one that falls behind can be helped.
inline constexpr int64_t kTasksPerThread = 4;
/// Fewer elements than this take less time than handing them to another core does.
inline constexpr int64_t kSmallestTask = 8192;

struct Frame {
  std::span<std::byte* const> buffers;
  ThreadPool& pool;

  /// What the place's offset counts from.
  void* base(const Place& place) const { return buffers[place.buffer]; }
  /// The place's first element.
  std::byte* bytes(const Place& place) const {
    return buffers[place.buffer] + (place.layout.offset * element_size(place.dtype));
  }
  uint8_t* integers(const Place& place) const { return reinterpret_cast<uint8_t*>(bytes(place)); }
  float* floats(const Place& place) const {
    return static_cast<float*>(base(place)) + place.layout.offset;
  }

  /// Shares out [0, count) as calls of `body(range, thread)`. Each index is `elements` of work.
  template <typename Body>
  void for_each_range(int64_t count, int64_t elements, const Body& body) const {
    if (count == 0) return;
    int64_t tasks = std::clamp<int64_t>(count * elements / kSmallestTask, 1,
                                        std::min(count, kTasksPerThread * pool.size()));
    if (tasks > pool.size()) tasks -= tasks % pool.size();
    pool.for_each(tasks,
                  [&](int64_t task, int thread) { body(even_share(count, tasks, task), thread); });
  }
};

}  // namespace taper::cpu
