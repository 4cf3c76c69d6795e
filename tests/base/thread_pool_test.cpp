#include "base/thread_pools.h"

namespace taper::test {
namespace {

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
    Latch others(tasks - 1);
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
  Latch team(half);
  pool_.for_each(10 * size_, [&](int64_t /*index*/, int thread) {
    if (tasks_run[thread]++ == 0) team.arrive_and_wait();
  });
  EXPECT_EQ(tasks_run[1], 0);
  EXPECT_EQ(std::ranges::count_if(tasks_run, [](int count) { return count > 0; }), half);
}

TEST_P(ThreadPoolOf, TakesWorkersThatBecomeFreeDuringALoop) {
  std::optional<BlockedLoop> other(std::in_place, pool_, size_);
  Latch all(size_);
  pool_.for_each(1 + size_, [&](int64_t index, int /*thread*/) {
    if (index == 0) {
      other.reset();
    } else {
      all.arrive_and_wait();
    }
  });
}

}  // namespace
}  // namespace taper::test
