#include "base/thread_pool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "base/integers.h"
#include "base/os/mapped_file.h"
#include "base/os/processor.h"
#include "base/os/threads.h"

namespace taper {
namespace {

/// Longer than the gaps between the kernels of a call, and than those between calls in a loop.
/// Waking a sleeping thread costs some 50 microseconds, as much as a small kernel.
constexpr std::chrono::microseconds kSpinTime{500};
/// A few microseconds' worth. After each such burst a waiting thread offers its core to others.
constexpr int kSpinsPerYield = 128;
/// The most threads in one loop, whose list lies on the caller's stack.
constexpr int kLargestTeam = 1024;
constexpr size_t kCacheLine = 64;

bool spin_briefly(const auto& is_ready) {
  for (int k = 0; k < kSpinsPerYield; ++k) {
    if (is_ready()) return true;
    os::pause_in_spin_loop();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

/// One thread's unclaimed tasks. A successful claim sees all that was written before `assign`.
class ThreadPool::Share {
 public:
  void assign(Interval tasks) {
    range_.store(tasks.begin | (static_cast<uint64_t>(tasks.end) << 32), std::memory_order_release);
  }
  int64_t size() const { return unpack(range_.load(std::memory_order_relaxed)).size(); }
  Interval claim_all() { return unpack(range_.exchange(0, std::memory_order_acquire)); }

  /// These return -1 if no task is left.
  int64_t claim_first() { return claim(true); }
  int64_t claim_last() { return claim(false); }

 private:
  static Interval unpack(uint64_t range) {
    return {static_cast<uint32_t>(range), static_cast<uint32_t>(range >> 32)};
  }

  int64_t claim(bool from_front) {
    uint64_t range = range_.load(std::memory_order_relaxed);
    while (true) {
      const Interval tasks = unpack(range);
      if (tasks.size() == 0) return -1;
      const uint64_t rest = from_front ? range + 1 : range - (uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire))
        return from_front ? tasks.begin : tasks.end - 1;
    }
  }

  std::atomic<uint64_t> range_ = 0;
};

/// The worker threads of one process, and the loops that run on them.
///
/// A loop lies on its caller's stack, and ends when all its tasks are reported finished. A worker
/// looks at a loop only between claiming a task from its own share and reporting. So a loop can end
/// without a worker that is late, which then finds its share empty, or holding a later loop's
/// tasks.
class ThreadPool::Workers {
 public:
  explicit Workers(int pool_size) : seats_(pool_size), free_(ceil_div(pool_size, 64)) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    is_stopping_ = true;
    for (Seat& seat : seats_) {
      ++seat.posts;
      wake(seat);
    }
    for (std::thread& thread : threads_) thread.join();
  }

  /// If it throws, loops use the workers that did start.
  void start() {
    threads_.reserve(seats_.size());
    for (int worker = 1; worker < std::ssize(seats_); ++worker) {
      threads_.emplace_back([this, worker] { serve(worker); });
      free_[worker / 64].bits |= uint64_t{1} << (worker % 64);
    }
    os::spread_over_cores(threads_);
  }

  /// Whether the threads were left behind by a fork. The object must then be leaked: joining or
  /// detaching them would act on the child's own threads, which get the same handles.
  bool is_inherited() const { return generation_ != fork_generation(); }

  void run(int64_t count, Body body) {
    Loop loop;
    loop.unfinished.store(count, std::memory_order_relaxed);
    callers_.fetch_add(1, std::memory_order_relaxed);
    const int largest = std::min<int64_t>({count, std::ssize(seats_), kLargestTeam});
    int team = 1 + hire(loop, 1, largest, count);
    deal(loop, body, {0, count}, {1, team});

    int64_t finished = 0;
    for (int64_t index = 0; (index = loop.callers_share.claim_first()) >= 0; ++finished) {
      body.invoke(body.context, index, 0);
      if (finished == 0) wake_surely(loop, {1, team});
      if (team == largest) continue;
      if (const int hired = hire(loop, team, largest, loop.callers_share.size()); hired > 0) {
        deal(loop, body, loop.callers_share.claim_all(), {team, team + hired});
        wake_surely(loop, {team, team + hired});
        team += hired;
      }
    }
    // The caller alone visits every share, so that no task waits for a worker that gets no core.
    for (int rank = 1; rank < team; ++rank) finished += steal(loop, rank, body, 0);
    while (!spin_briefly(
        [&] { return loop.unfinished.load(std::memory_order_acquire) == finished; })) {
    }
    dismiss(loop, team);
    callers_.fetch_sub(1, std::memory_order_relaxed);
  }

 private:
  struct Loop {
    alignas(kCacheLine) Share callers_share;
    /// The tasks that no worker has reported.
    alignas(kCacheLine) std::atomic<int64_t> unfinished;
    alignas(kCacheLine) std::atomic<int> team_size = 1;
    /// The worker of each rank in the team. Rank 0 is the caller.
    std::array<int, kLargestTeam> team;
  };

  /// A worker's mailbox. Only the caller that has hired the worker posts to it.
  struct Seat {
    alignas(kCacheLine) Share share;
    /// Counts the shares that were posted, so that a worker stays awake while loops keep coming.
    std::atomic<uint32_t> posts = 0;
    int rank = 0;
    Loop* loop = nullptr;
    Body body{};
    /// On a line that is seldom written, since a caller reads it for every loop.
    alignas(kCacheLine) std::atomic<uint32_t> is_asleep = 0;
    /// The callers' own copy of `posts`, which they read without taking a line from the worker.
    alignas(kCacheLine) uint32_t posted = 0;
  };

  /// A bit for each of 64 workers that is in no team.
  struct alignas(kCacheLine) FreeSet {
    std::atomic<uint64_t> bits = 0;
  };

  /// Adds free workers to a team of `team` threads, to share `tasks` with the caller. Returns how
  /// many. The lowest numbers go first, so consecutive loops get the same team in the same order.
  int hire(Loop& loop, int team, int largest, int64_t tasks) {
    const int callers = callers_.load(std::memory_order_relaxed);
    const int fair = (static_cast<int>(seats_.size()) + callers - 1) / callers;
    const int64_t wanted = std::min<int64_t>(std::min(largest, fair) - team, tasks - 1);
    int hired = 0;
    for (int set = 0; set < std::ssize(free_) && hired < wanted; ++set) {
      uint64_t before = free_[set].bits.load(std::memory_order_relaxed);
      uint64_t after = 0;
      do {
        after = before;
        for (int k = hired; k < wanted && after != 0; ++k) after &= after - 1;
      } while (after != before &&
               !free_[set].bits.compare_exchange_weak(before, after, std::memory_order_acquire));
      for (uint64_t taken = before ^ after; taken != 0; taken &= taken - 1)
        loop.team[team + hired++] = (set * 64) + std::countr_zero(taken);
    }
    return hired;
  }

  void dismiss(const Loop& loop, int team) {
    for (int rank = 1; rank < team;) {
      const int set = loop.team[rank] / 64;
      uint64_t bits = 0;
      for (; rank < team && loop.team[rank] / 64 == set; ++rank)
        bits |= uint64_t{1} << (loop.team[rank] % 64);
      free_[set].bits.fetch_or(bits, std::memory_order_release);
    }
  }

  /// Divides the tasks evenly among the caller and the newly hired workers of these ranks.
  void deal(Loop& loop, Body body, Interval tasks, Interval ranks) {
    const auto part = [&](int64_t index) -> Interval {
      const Interval share = even_share(tasks.size(), ranks.size() + 1, index);
      return {tasks.begin + share.begin, tasks.begin + share.end};
    };
    loop.callers_share.assign(part(0));
    loop.team_size.store(static_cast<int>(ranks.end), std::memory_order_release);
    for (int64_t rank = ranks.begin; rank < ranks.end; ++rank) {
      Seat& seat = seats_[loop.team[rank]];
      const Interval share = part(rank - ranks.begin + 1);
      seat.rank = static_cast<int>(rank);
      seat.loop = &loop;
      seat.body = body;
      seat.share.assign(share);
      seat.posts.store(++seat.posted, std::memory_order_release);
    }
    wake(loop, ranks);
  }

  /// `deal` may miss a worker that is just falling asleep. After this, either that worker has seen
  /// its post or it is woken. The fence waits for the posts to leave this core, so it is cheap once
  /// a task has run.
  void wake_surely(const Loop& loop, Interval ranks) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    wake(loop, ranks);
  }

  void wake(const Loop& loop, Interval ranks) {
    for (int64_t rank = ranks.begin; rank < ranks.end; ++rank) wake(seats_[loop.team[rank]]);
  }

  static void wake(Seat& seat) {
    if (seat.is_asleep != 0 && seat.is_asleep.exchange(0) != 0) os::wake_sleeper(seat.is_asleep);
  }

  /// Runs what is left of the share of one rank, from its far end. Returns how many tasks that was.
  int64_t steal(Loop& loop, int rank, Body body, int thread) {
    Share& share = rank == 0 ? loop.callers_share : seats_[loop.team[rank]].share;
    int64_t finished = 0;
    for (int64_t index = 0; (index = share.claim_last()) >= 0; ++finished)
      body.invoke(body.context, index, thread);
    return finished;
  }

  void work(Seat& seat, int worker) {
    int64_t index = seat.share.claim_first();
    if (index < 0) return;
    Loop& loop = *seat.loop;
    const Body body = seat.body;
    __builtin_prefetch(&loop.team_size);
    int64_t finished = 0;
    for (; index >= 0; index = seat.share.claim_first(), ++finished)
      body.invoke(body.context, index, worker);
    // The victims are 1, 2, 3, 4, 8, 16, ... ranks on. They are few, and yet reach the far side of
    // a loop whose tasks grow with their index.
    const int team = loop.team_size.load(std::memory_order_acquire);
    for (int distance = 1; distance < team; distance += distance < 4 ? 1 : distance)
      finished += steal(loop, (seat.rank + distance) % team, body, worker);
    loop.unfinished.fetch_sub(finished, std::memory_order_release);
  }

  void serve(int worker) {
    os::MappedFile::prepare_thread();
    Seat& seat = seats_[worker];
    for (uint32_t seen = 0; !is_stopping_;) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      const auto is_posted = [&] { return seat.posts != seen; };
      while (!spin_briefly(is_posted)) {
        if (std::chrono::steady_clock::now() < deadline) continue;
        seat.is_asleep = 1;
        // One more burst sees a post that was on its way, and so spares it the wait for
        // `wake_surely`.
        if (!spin_briefly(is_posted) && !is_posted()) os::sleep_while(seat.is_asleep);
        seat.is_asleep = 0;
      }
      seen = seat.posts;
      work(seat, worker);
    }
  }

  /// By thread number, so the first is unused.
  std::vector<Seat> seats_;
  std::vector<FreeSet> free_;
  std::vector<std::thread> threads_;
  const int generation_ = fork_generation();
  std::atomic<bool> is_stopping_ = false;
  /// The loops that are running.
  alignas(kCacheLine) std::atomic<int> callers_ = 0;
};

ThreadPool::ThreadPool(int threads) : size_(std::max(threads, 1)) {
  if (size_ == 1) return;
  auto workers = std::make_unique<Workers>(size_);
  try {
    workers->start();
  } catch (const std::system_error& error) {
    fail(ErrorKind::Device, "cannot start {} threads: {}", threads, error.what());
  }
  workers_ = workers.release();
}

ThreadPool::~ThreadPool() {
  const Workers* const workers = workers_;
  if (workers != nullptr && !workers->is_inherited()) delete workers;
}

/// Replaces the parent's workers, whatever state the fork found them in. Several of the child's
/// threads may try at once. Returns null if there is no memory.
ThreadPool::Workers* ThreadPool::restart(Workers* inherited) noexcept {
  Workers* current = nullptr;
  try {
    auto fresh = std::make_unique<Workers>(size_);
    if (!workers_.compare_exchange_strong(inherited, fresh.get())) return inherited;
    current = fresh.release();
    current->start();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A loop must not fail, so it runs on the threads that there are.
  }
  return current;
}

void ThreadPool::run(int64_t count, Body body) {
  Workers* workers = workers_.load(std::memory_order_acquire);
  if (workers->is_inherited()) workers = restart(workers);
  if (workers != nullptr) {
    workers->run(count, body);
  } else {
    for (int64_t index = 0; index < count; ++index) body.invoke(body.context, index, 0);
  }
}

}  // namespace taper
