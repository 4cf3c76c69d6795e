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
  void share_with_children() const;

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }

 private:
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace taper::bench
