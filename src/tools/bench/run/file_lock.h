#pragma once

#include <filesystem>

namespace taper::bench {

/// An advisory lock on a file, which is created if need be.
class FileLock {
 public:
  /// Opens the file for appending. It is not locked yet.
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  bool try_lock() const;
  /// Commands that start meanwhile hold it too, so that if this process is killed, no other can
  /// take up the work until they are gone.
  void lock_with_children() const;

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace taper::bench
