#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/cores.h"
#include "base/fork.h"

namespace taper {

/// Runs loops on several threads, of which the caller is number 0.
///
/// Each thread starts on its own contiguous share of a loop, so that consecutive kernels tend to
/// find their data in the same core's cache, and then steals from the far end of other shares.
/// A loop waits for its tasks and not for threads, so a thread that gets no core delays nothing
/// but a task that it has begun.
///
/// In a forked child, a pool that was idle starts new threads with its first loop.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `task(index, thread)` for each index below `count`, which must fit in 32 bits.
  /// Tasks must neither throw nor start another loop. Allocates nothing.
  template <typename Task>
  void for_each(int64_t count, const Task& task) {
    if (count == 1 || size() == 1) {
      for (int64_t index = 0; index < count; ++index) task(index, 0);
    } else if (count > 0) {
      run(count, &task, [](const void* context, int64_t index, int thread) {
        (*static_cast<const Task*>(context))(index, thread);
      });
    }
  }

 private:
  using Invoker = void (*)(const void* context, int64_t index, int thread);

  /// The indices that nobody has claimed: the first in the low half, the end in the high half.
  struct alignas(64) Share {
    std::atomic<uint64_t> range{0};
  };

  void run(int64_t count, const void* context, Invoker invoke);
  void work(int thread);
  void serve(int thread);
  void start();
  void stop();
  bool forget_parents_workers();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  // Read only after claiming a task, which keeps the loop that set them from ending.
  const void* context_ = nullptr;
  Invoker invoke_ = nullptr;
  std::atomic<bool> stopping_{false};
  std::atomic<uint32_t> generation_{0};
  int workers_generation_ = fork_generation();
  alignas(64) std::atomic<int64_t> unfinished_{0};
};

}  // namespace taper
