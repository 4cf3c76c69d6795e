// Many of these tasks wait for each other, so a fault in the pool is a hang, which CTest ends.
#pragma once

#include <atomic>
#include <latch>
#include <thread>

#include "base/thread_pool.h"
#include "support/support.h"

namespace taper::test {

/// Runs loops of many lengths. Returns whether each task ran once, on a thread number of its own.
inline bool loops_are_exact(ThreadPool& pool, int loops) {
  std::vector<std::atomic<int>> busy(pool.size());
  std::atomic<int> clashes = 0;
  for (int loop = 0; loop < loops; ++loop) {
    std::vector<int> runs(loop * 7 % 150);
    pool.for_each(std::ssize(runs), [&](int64_t index, int thread) {
      clashes += busy.at(thread)++;
      ++runs[index];
      if (index % 64 == 3) std::this_thread::yield();  // Lets others in, on a machine of few cores.
      --busy[thread];
    });
    if (runs != std::vector<int>(runs.size(), 1)) return false;
  }
  return clashes == 0;
}

/// The thread of each task in a loop whose tasks all run at the same time.
inline std::vector<int> threads_of_a_meeting(ThreadPool& pool, int tasks) {
  std::vector<int> threads(tasks);
  std::latch all(tasks);
  pool.for_each(tasks, [&](int64_t index, int thread) {
    threads[index] = thread;
    all.arrive_and_wait();
  });
  return threads;
}

/// Another caller's loop, which holds this many threads in their tasks until it is destroyed.
class BlockedLoop {
 public:
  BlockedLoop(ThreadPool& pool, int tasks)
      : started_(tasks), caller_([this, &pool, tasks] {
          pool.for_each(tasks, [&](int64_t /*index*/, int /*thread*/) {
            started_.count_down();
            released_.wait();
          });
        }) {
    started_.wait();
  }
  ~BlockedLoop() { released_.count_down(); }

 private:
  std::latch started_;
  std::latch released_{1};
  std::jthread caller_;
};

class ThreadPoolOf : public ::testing::TestWithParam<int> {
 protected:
  const int size_ = GetParam();
  ThreadPool pool_{size_};
};

}  // namespace taper::test
