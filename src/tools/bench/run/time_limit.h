#pragma once

#include <filesystem>
#include <functional>

#include "tools/bench/run/file_lock.h"
#include "tools/bench/run/process.h"

namespace taper::bench {

/// The time that is left for an entry. Waiting for another run's work does not count.
struct TimeLimit {
  Deadline deadline;
  /// How long such a wait may last.
  Deadline::duration patience;
  std::function<void(const std::filesystem::path&)> on_wait;

  /// Takes the lock, which commands that start meanwhile then share. So if this process is killed,
  /// no other takes up its work until they are gone too.
  void wait_for(const FileLock& lock);
};

}  // namespace taper::bench
