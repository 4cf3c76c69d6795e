#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/cancellation.h"
#include "base/fork.h"
#include "runtime/instance.h"

namespace taper {

/// An `Instance` that any thread may use, of this process or of a forked child. Threads take turns.
///
/// A child goes on with its parent's instance, and so shares its packed weights, unless that was in
/// the middle of a call or rests on a driver. It then makes a new one when it first needs it.
class SharedInstance {
 public:
  /// The options come from `with_defaults`.
  SharedInstance(Program program, SessionOptions options);

  /// Waits for its turn, and then returns `work(instance)`.
  template <typename Work>
  auto use(const Work& work) {
    const Turn turn(*this);
    const CancellationScope scope([this] { return is_cancelled_.load(std::memory_order_relaxed); });
    return work(instance());
  }

  void seed(uint64_t seed);
  /// Stops the work whose turn it is, if any. It waits for nothing, and so suits a signal handler.
  void cancel() noexcept { is_cancelled_ = true; }

  const Program& program() const { return program_; }
  const std::string& device() const { return options_.device; }
  int threads() const { return threads_; }

 private:
  class Turn {
   public:
    explicit Turn(SharedInstance& shared);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    SharedInstance& shared_;
  };

  std::unique_ptr<Instance> make_instance() const;
  Instance& instance();
  void recover_from_fork();

  const Program program_;
  const SessionOptions options_;
  std::unique_ptr<Instance> instance_;  ///< Null in a child that has yet to make its own.
  const int threads_;
  std::optional<uint64_t> seed_;
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::atomic<bool> is_cancelled_ = false;
  ForkHook fork_hook_{[this] { recover_from_fork(); }};
};

}  // namespace taper
