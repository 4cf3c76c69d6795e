#pragma once

#include <atomic>
#include <cstdint>

#include "base/cores.h"
#include "base/fork.h"

namespace taper {

/// Runs parallel loops on the calling thread, which is number 0, and on `size() - 1` workers.
///
/// A loop takes a team of free workers, no more than it has tasks for. Each member starts on its
/// own contiguous share, so that consecutive kernels tend to find their data in the same core's
/// cache, and then steals from the far end of a few other shares. A loop waits for its tasks and
/// not for threads, so a thread that gets no core delays nothing but a task that it has begun.
///
/// Several threads may run loops at once, and none waits for another. Each team is then held to an
/// equal part of `size()`. A loop that started short of workers takes them as they become free.
///
/// In a forked child, the pool starts new workers with its first loop.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `task(index, thread)` for each index below `count`, which must fit in 32 bits. Each
  /// thread of the loop has its own `thread`, below `size()` but not always below `count`. Tasks
  /// must neither throw nor start another loop. Allocates nothing.
  template <typename Task>
  void for_each(int64_t count, const Task& task) {
    if (count == 1 || size() == 1) {
      for (int64_t index = 0; index < count; ++index) task(index, 0);
    } else if (count > 0) {
      run(count, {&task, [](const void* context, int64_t index, int thread) {
                    (*static_cast<const Task*>(context))(index, thread);
                  }});
    }
  }

 private:
  struct Body {
    const void* context;
    void (*invoke)(const void* context, int64_t index, int thread);
  };
  class Share;
  class Workers;

  void run(int64_t count, Body body);
  Workers* restart(Workers* inherited) noexcept;

  int size_;
  /// Null in a pool of one thread.
  std::atomic<Workers*> workers_ = nullptr;
};

}  // namespace taper
