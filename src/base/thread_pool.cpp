#include "base/thread_pool.h"

#include <chrono>
#include <memory>
#include <system_error>
#include <utility>

#include "base/integers.h"

namespace taper {
namespace {

/// Longer than the gaps between the kernels of a call, and than those between calls in a loop.
/// Waking a sleeping thread costs some 50 microseconds, as much as a small kernel.
constexpr std::chrono::microseconds kSpinTime{500};
/// A few microseconds' worth. After each such burst a waiting thread offers its core to others.
constexpr int kSpinsPerYield = 128;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

bool spin_briefly(const auto& is_ready) {
  for (int k = 0; k < kSpinsPerYield; ++k) {
    if (is_ready()) return true;
    relax();
  }
  std::this_thread::yield();
  return false;
}

/// Takes the first or last index from a share. Returns -1 if it is empty.
int64_t claim(std::atomic<uint64_t>& share, bool from_front) {
  uint64_t range = share.load(std::memory_order_relaxed);
  while (true) {
    const auto begin = static_cast<uint32_t>(range);
    const auto end = static_cast<uint32_t>(range >> 32);
    if (begin == end) return -1;
    const uint64_t rest = from_front ? range + 1 : range - (uint64_t{1} << 32);
    if (share.compare_exchange_weak(range, rest, std::memory_order_acquire)) {
      return from_front ? begin : end - 1;
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    start();
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::Device, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::start() {
  workers_.reserve(size());
  for (int thread = 1; thread < size(); ++thread)
    workers_.emplace_back([this, thread] { serve(thread); });
  spread_over_cores(workers_);
}

/// Returns whether the workers were another process's. Their handles are then leaked, since joining
/// or detaching them would act on the child's own threads, which get the same ones.
bool ThreadPool::forget_parents_workers() {
  if (std::exchange(workers_generation_, fork_generation()) == fork_generation()) return false;
  std::construct_at(&workers_);
  return true;
}

void ThreadPool::stop() {
  forget_parents_workers();
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int64_t count, const void* context, Invoker invoke) {
  if (forget_parents_workers()) {
    try {
      start();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // A loop must not fail, and the threads that there are steal the shares of the others.
    }
  }
  context_ = context;
  invoke_ = invoke;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int thread = 0; thread < size(); ++thread) {
    const Interval share = even_share(count, size(), thread);
    shares_[thread].range.store(share.begin | (static_cast<uint64_t>(share.end) << 32),
                                std::memory_order_release);
  }
  ++generation_;
  generation_.notify_all();
  work(0);
  while (!spin_briefly([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::work(int thread) {
  int64_t finished = 0;
  for (int k = 0; k < size(); ++k) {
    std::atomic<uint64_t>& share = shares_[(thread + k) % size()].range;
    for (int64_t index = claim(share, k == 0); index >= 0; index = claim(share, k == 0)) {
      invoke_(context_, index, thread);
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0; !stopping_;) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_briefly([&] { return generation_.load(std::memory_order_relaxed) != seen; })) {
      if (std::chrono::steady_clock::now() > deadline) generation_.wait(seen);
    }
    seen = generation_;
    work(thread);
  }
}

}  // namespace taper
