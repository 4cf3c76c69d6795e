#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <list>
#include <span>

#include "base/os/files.h"

namespace taper {

/// A file that appears under its name only when `commit` succeeds. Until then the bytes go to a
/// temporary neighbor, which the destructor removes. It takes the owner and the permissions of a
/// file that it replaces, and is on the disk before it takes the name.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);

  void write(const void* data, int64_t size);
  /// Writes zeros until the file has `size` bytes.
  void pad_to(int64_t size);
  int64_t size() const { return size_; }

  using Observer = std::function<void(std::span<const std::byte>)>;
  /// From now on the observer, unless it is empty, is shown what is written.
  void observe(Observer observer) { observer_ = std::move(observer); }

  const std::filesystem::path& path() const { return file_.target(); }
  /// For a library that writes the file by itself.
  const std::filesystem::path& temporary_path() const { return file_.path(); }

  /// Ends writing, so that many files can wait for their commit without holding descriptors.
  void close() { file_.close(); }
  void commit();
  /// No file appears until all are on the disk. It waits far less than a `commit` for each.
  static void commit_all(std::list<AtomicFile>& files);

 private:
  os::ReplacementFile file_;
  int64_t size_ = 0;
  Observer observer_;
};

}  // namespace taper
