// Many of these tasks wait for each other, so a fault in the pool is a hang, which CTest ends.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/thread_pool.h"
#include "support/support.h"

namespace taper::test {

/// As `std::latch`, which in MinGW's libstdc++ 12 can miss its last count and wait forever.
class Latch {
 public:
  explicit Latch(int count) : count_(count) {}

  void count_down() {
    const std::scoped_lock lock(mutex_);
    if (--count_ == 0) opened_.notify_all();
  }
  void wait() {
    std::unique_lock lock(mutex_);
    opened_.wait(lock, [&] { return count_ == 0; });
  }
  void arrive_and_wait() {
    count_down();
    wait();
  }

 private:
  std::mutex mutex_;
  std::condition_variable opened_;
  int count_;
};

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
  Latch all(tasks);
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
  Latch started_;
  Latch released_{1};
  std::jthread caller_;
};

class ThreadPoolOf : public ::testing::TestWithParam<int> {
 protected:
  const int size_ = GetParam();
  ThreadPool pool_{size_};
};

}  // namespace taper::test
