// How long work is stopped. It polls wherever it could also fail.
#pragma once

#include <functional>

namespace taper {

/// While it lives, work on this thread is cancelled once `is_wanted` has returned true. Scopes
/// nest.
class CancellationScope {
 public:
  explicit CancellationScope(std::function<bool()> is_wanted);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

 private:
  friend void poll_cancellation();

  std::function<bool()> is_wanted_;
  CancellationScope* outer_;
  /// Code that catches an error to try another way is then stopped again.
  bool was_wanted_ = false;
};

/// Throws an error of the kind `Cancelled` if a scope on this thread wants that.
void poll_cancellation();

}  // namespace taper
