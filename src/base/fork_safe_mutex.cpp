#include "base/fork_safe_mutex.h"

#include <chrono>
#include <memory>
#include <utility>

#include "base/cancellation.h"
#include "base/check.h"

namespace taper {

ForkSafeMutex::ForkSafeMutex(std::function<void(bool)> in_child) : in_child_(std::move(in_child)) {}

void ForkSafeMutex::lock() {
  if (holder_ == std::this_thread::get_id()) {
    fail(ErrorKind::InvalidArgument,
         "a signal handler or a custom operator cannot use a model in the middle of a call");
  }
  // The wait is cut into pieces, so that Ctrl-C can end it.
  constexpr std::chrono::milliseconds kBetweenPolls{50};
  if (!mutex_.try_lock()) {
    while (!mutex_.try_lock_for(kBetweenPolls)) poll_cancellation();
  }
  holder_ = std::this_thread::get_id();
}

void ForkSafeMutex::unlock() {
  holder_ = std::thread::id();
  mutex_.unlock();
}

void ForkSafeMutex::reset_in_child() {
  // A signal handler may fork between two kernels. That thread's work goes on in the child.
  const bool goes_on = holder_ == std::this_thread::get_id();
  if (in_child_) in_child_(!goes_on && holder_ != std::thread::id());
  if (goes_on) return;
  holder_ = std::thread::id();
  std::construct_at(&mutex_);
}

}  // namespace taper
