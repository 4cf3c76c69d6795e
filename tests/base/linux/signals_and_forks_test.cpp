#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/thread_pools.h"

namespace taper::test {
namespace {

std::atomic<int> frozen_workers = 0;
std::atomic<bool> may_thaw = false;

TEST_P(ThreadPoolOf, DoesNotWaitForWorkersThatGetNoCore) {
  std::vector<pthread_t> handles(size_);
  Latch all(size_);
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
