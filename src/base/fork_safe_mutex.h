#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "base/fork.h"

namespace taper {

/// A mutex for long work. Waiting for it can be cancelled, and a forked child finds it unlocked.
/// Like a `ForkHook`, it belongs in an object on the heap.
class ForkSafeMutex {
 public:
  /// `in_child(was_interrupted)` runs in each forked child, and is told whether a thread that the
  /// child lacks held the mutex.
  explicit ForkSafeMutex(std::function<void(bool)> in_child = {});

  /// Throws if this thread holds it already, as a signal handler or a custom operator may.
  void lock();
  void unlock();

 private:
  void reset_in_child();

  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::function<void(bool)> in_child_;
  ForkHook fork_hook_{[this] { reset_in_child(); }};
};

}  // namespace taper
