#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <list>
#include <span>

namespace taper {

/// A file that appears under its name only when `commit` succeeds. Until then the bytes go to a
/// temporary neighbor, which the destructor removes. It takes the owner and the permissions of a
/// file that it replaces, and is on the disk before it takes the name.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, int64_t size);
  /// Writes zeros until the file has `size` bytes.
  void pad_to(int64_t size);
  int64_t size() const { return size_; }

  using Observer = std::function<void(std::span<const std::byte>)>;
  /// From now on it is shown what is written, unless it is empty.
  void observe(Observer observer) { observer_ = std::move(observer); }

  const std::filesystem::path& path() const { return path_; }
  /// For a library that writes the file by itself.
  const std::filesystem::path& temporary_path() const { return temporary_; }

  /// Ends writing, so that many files can wait for their commit without holding descriptors.
  void close();
  void commit();
  /// No file appears until all are on the disk. It waits far less than a `commit` for each.
  static void commit_all(std::list<AtomicFile>& files);

 private:
  /// Gives the temporary file its permissions, and waits until it is on the disk.
  void sync() const;
  void publish();

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  int64_t size_ = 0;
  Observer observer_;
};

}  // namespace taper
