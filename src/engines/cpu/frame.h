// What a step sees while it runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/integers.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "plan/placement.h"

namespace taper::cpu {

/// Each thread gets about this many tasks of a loop, so that one that falls behind can be helped.
inline constexpr int64_t kTasksPerThread = 4;
/// Fewer elements than this take less time than handing them to another core does.
inline constexpr int64_t kSmallestTask = 8192;

/// Floats in a cache line. No vector has more.
inline constexpr int64_t kLineFloats = kAlignment / sizeof(float);

/// The first element of a value, for a step that needs no layout. It is far quicker to copy than a
/// `Place`, and a constant needs no buffer for it.
struct Address {
  const void* constant = nullptr;
  size_t buffer = 0;
  int64_t offset = 0;  ///< In bytes.

  static Address of(const Place& place) {
    return {nullptr, place.buffer, place.layout.offset * element_size(place.dtype)};
  }
};

/// Memory of which each thread has its own, for the length of a step.
struct ThreadScratch {
  int64_t offset = 0;  ///< In floats.
};

struct Frame {
  std::span<std::byte* const> buffers;
  ThreadPool& pool;
  float* thread_memory = nullptr;
  int64_t thread_floats = 0;
  /// Its pages take memory only once they are written.
  std::byte* sparse_memory = nullptr;

  float* floats(ThreadScratch scratch, int thread) const {
    return thread_memory + (thread * thread_floats) + scratch.offset;
  }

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
  std::byte* bytes(const Address& address) const {
    return address.constant != nullptr
               ? static_cast<std::byte*>(const_cast<void*>(address.constant))
               : buffers[address.buffer] + address.offset;
  }
  uint8_t* integers(const Address& address) const {
    return reinterpret_cast<uint8_t*>(bytes(address));
  }
  float* floats(const Address& address) const { return reinterpret_cast<float*>(bytes(address)); }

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
