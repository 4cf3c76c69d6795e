#include "tools/bench/run/time_limit.h"

#include <thread>

#include "base/check.h"

namespace taper::bench {

void TimeLimit::wait_for(const FileLock& lock) {
  const Deadline start = Deadline::clock::now();
  if (!lock.try_lock()) on_wait(lock.path());
  while (!lock.try_lock()) {
    if (Deadline::clock::now() - start > patience) {
      throw Error(ErrorKind::Io,
                  fmt::format("{} stayed locked past the time limit", lock.path().native()), "",
                  "another run holds it, or a command that a killed run left behind");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  lock.share_with_children();
  deadline += Deadline::clock::now() - start;
}

}  // namespace taper::bench
