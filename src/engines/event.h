// What engines report of a run, for profiles.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/work.h"

namespace taper {

using Clock = std::chrono::steady_clock;

inline double milliseconds_in(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

/// What an engine runs in one go. A group of fused nodes may take several, which share its work.
struct KernelInfo {
  std::string name;
  std::string_view engine;
  std::shared_ptr<const Work> work;
};

/// One run of a kernel. It is small, since recording must not slow down what it measures.
struct Event {
  std::shared_ptr<const KernelInfo> kernel;
  Clock::time_point start;
  Clock::duration duration;
  int64_t runs = 1;  ///< More where the iterations of a very long loop are summed.
};

/// One call of a method.
struct TimedCall {
  Clock::time_point start;
  Clock::duration duration;
  std::vector<Event> events;
};

/// Records events that follow each other without a gap. Without a list, it does nothing.
class EventRecorder {
 public:
  explicit EventRecorder(std::vector<Event>* events)
      : events_(events), start_(events != nullptr ? Clock::now() : Clock::time_point()) {}

  /// Charges the time since the last event to a kernel.
  void end(const std::shared_ptr<const KernelInfo>& kernel) {
    if (events_ != nullptr) add(kernel, std::max(Clock::now() - start_, Clock::duration()));
  }
  /// Charges only some of it, as another clock measured that.
  void add(const std::shared_ptr<const KernelInfo>& kernel, Clock::duration duration) {
    events_->push_back({kernel, start_, duration});
    start_ += duration;
  }

 private:
  std::vector<Event>* events_;
  Clock::time_point start_;
};

}  // namespace taper
