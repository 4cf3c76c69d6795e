// Many of these tasks wait for each other, so a fault in the pool is a hang, which an alarm ends.
#include "base/thread_pool.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <thread>

#include "support/support.h"

namespace taper::test {
namespace {

/// Runs loops of many lengths. Returns whether each task ran once, on a thread number of its own.
bool loops_are_exact(ThreadPool& pool, int loops) {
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
std::vector<int> threads_of_a_meeting(ThreadPool& pool, int tasks) {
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
  ThreadPoolOf() { alarm(120); }
  ~ThreadPoolOf() override { alarm(0); }

  const int size_ = GetParam();
  ThreadPool pool_{size_};
};

INSTANTIATE_TEST_SUITE_P(Sizes, ThreadPoolOf, ::testing::Values(2, 7, 16, 64, 70),
                         ::testing::PrintToStringParamName());

TEST(ThreadPool, OfOneThreadRunsTheTasksItself) {
  ThreadPool pool(1);
  EXPECT_TRUE(loops_are_exact(pool, 50));
}

TEST_P(ThreadPoolOf, RunsEachTaskOnceAndNeverSharesAThreadNumber) {
  EXPECT_TRUE(loops_are_exact(pool_, 300));
}

TEST_P(ThreadPoolOf, AllocatesNothing) {
  const int64_t before = allocation_count();
  for (int loop = 0; loop < 20; ++loop)
    pool_.for_each(100, [](int64_t /*index*/, int /*thread*/) {});
  EXPECT_EQ(allocation_count(), before);
}

TEST_P(ThreadPoolOf, ServesSeveralCallersAtOnce) {
  std::vector<std::jthread> callers;
  callers.reserve(5);
  for (int k = 0; k < 5; ++k)
    callers.emplace_back([&] { EXPECT_TRUE(loops_are_exact(pool_, 100)); });
  callers.clear();
  threads_of_a_meeting(pool_, size_);  // No worker was lost.
}

TEST_P(ThreadPoolOf, GivesThreadKTheKthShareAndWakesNoOthers) {
  for (const int tasks : {size_, 2, (size_ / 2) + 1, size_}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // The workers fall asleep.
    EXPECT_THAT(threads_of_a_meeting(pool_, tasks),
                ::testing::ElementsAreArray(identity_order(tasks)));
    for (int loop = 0; loop < 20; ++loop)
      pool_.for_each(tasks, [&](int64_t /*index*/, int thread) { EXPECT_LT(thread, tasks); });
  }
}

TEST_P(ThreadPoolOf, StealsTheShareBehindASlowTask) {
  const int tasks = 4 * size_;
  for (const int slow : {0, 4 * (size_ / 2), tasks - 4}) {
    std::latch others(tasks - 1);
    pool_.for_each(tasks, [&](int64_t index, int thread) {
      // The caller must stay free, as it alone is sure to visit every share.
      if (index == slow && thread != 0) {
        others.wait();
      } else if (index != slow) {
        others.count_down();
      }
    });
  }
}

std::atomic<int> frozen_workers = 0;
std::atomic<bool> may_thaw = false;

TEST_P(ThreadPoolOf, DoesNotWaitForWorkersThatGetNoCore) {
  std::vector<pthread_t> handles(size_);
  std::latch all(size_);
  pool_.for_each(size_, [&](int64_t /*index*/, int thread) {
    handles[thread] = pthread_self();
    all.arrive_and_wait();
  });
  may_thaw = false;
  const auto earlier = std::signal(SIGUSR1, [](int /*number*/) {
    ++frozen_workers;
    while (!may_thaw) usleep(5000);  // NOLINT(bugprone-signal-handler)
    --frozen_workers;
  });
  for (int worker = 1; worker < size_; ++worker) pthread_kill(handles[worker], SIGUSR1);
  // ThreadSanitizer defers a handler, and for good if its thread was just falling asleep. Another
  // signal ends that sleep. Its empty handler stays, since qemu can crash if one is removed while
  // its signal is on the way.
  std::signal(SIGURG, [](int /*number*/) {});
  while (frozen_workers < size_ - 1) {
    usleep(1000);
    for (int worker = 1; worker < size_; ++worker) pthread_kill(handles[worker], SIGURG);
  }
  EXPECT_TRUE(loops_are_exact(pool_, 30));
  may_thaw = true;
  EXPECT_TRUE(loops_are_exact(pool_, 30));
  while (frozen_workers > 0) std::this_thread::yield();
  std::signal(SIGUSR1, earlier);
}

TEST_P(ThreadPoolOf, DoesNotWaitForALoopThatHoldsEveryWorker) {
  const BlockedLoop other(pool_, size_);
  int sum = 0;
  pool_.for_each(100, [&](int64_t index, int thread) { sum += thread == 0 ? index : -1; });
  EXPECT_EQ(sum, 4950);
}

TEST_P(ThreadPoolOf, GivesASecondCallerHalfOfTheThreads) {
  const BlockedLoop other(pool_, 2);
  const int half = (size_ + 1) / 2;
  std::vector<std::atomic<int>> tasks_run(size_);
  std::latch team(half);
  pool_.for_each(10 * size_, [&](int64_t /*index*/, int thread) {
    if (tasks_run[thread]++ == 0) team.arrive_and_wait();
  });
  EXPECT_EQ(tasks_run[1], 0);
  EXPECT_EQ(std::ranges::count_if(tasks_run, [](int count) { return count > 0; }), half);
}

TEST_P(ThreadPoolOf, TakesWorkersThatBecomeFreeDuringALoop) {
  std::optional<BlockedLoop> other(std::in_place, pool_, size_);
  std::latch all(size_);
  pool_.for_each(1 + size_, [&](int64_t index, int /*thread*/) {
    if (index == 0) {
      other.reset();
    } else {
      all.arrive_and_wait();
    }
  });
}

// ThreadSanitizer and qemu cannot start threads in such a child, and leave out the "Forked" suites.
TEST(ForkedPool, WorksThoughAnotherCallerWasInsideALoop) {
  auto pool = std::make_unique<ThreadPool>(16);
  const BlockedLoop other(*pool, 16);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    std::atomic<bool> is_exact = true;
    const auto use = [&] {
      if (!loops_are_exact(*pool, 20)) is_exact = false;
    };
    {
      const std::jthread second(use);
      use();
    }
    threads_of_a_meeting(*pool, 16);
    pool.reset();
    _exit(is_exact ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace taper::test
