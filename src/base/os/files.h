// What `std::filesystem` and streams cannot do with files. Failures throw errors of the kind `Io`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace taper::os {

/// A regular file that is open for reading.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  /// As it was when the file was opened.
  int64_t size() const { return size_; }
  /// Fills the buffer, unless the file ends first. Returns how many bytes were read.
  int64_t read(std::span<std::byte> buffer);

 private:
  friend class MappedFile;

  std::filesystem::path path_;
  intptr_t handle_;
  int64_t size_ = 0;
};

/// A new file that is to be renamed to `target`, which is the name that errors give.
class ReplacementFile {
 public:
  /// If the target exists, nobody else can read the new file who cannot read that.
  ReplacementFile(std::filesystem::path path, std::filesystem::path target);
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;
  /// Removes the file, unless it was renamed.
  ~ReplacementFile();

  const std::filesystem::path& path() const { return path_; }
  const std::filesystem::path& target() const { return target_; }

  void write(std::span<const std::byte> bytes);
  void close();
  /// Has the disk start on a range without waiting for it. A size of 0 reaches to the end.
  void start_write_back(int64_t offset, int64_t size) const;
  /// Gives the file the target's owner and permissions, and waits until it is on the disk.
  void sync() const;
  void rename();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  intptr_t handle_;
};

/// Makes the new names in a folder last. Its files are whole either way, so this never fails.
void sync_folder(const std::filesystem::path& folder);

}  // namespace taper::os
