// Files mapped into memory, and what happens when another program writes to one.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>

namespace taper {

/// A read-only mapping shows whatever is later written to its file, and faults where the file was
/// cut short. This one survives such a fault, after which it reads as zeros, and can tell whether
/// what was read from it so far is the file's original content.
///
/// It handles SIGBUS for that, and gives any signal but its own back to the handler before.
class MappedFile {
 public:
  /// The descriptor may be closed afterwards. `status` is its own.
  MappedFile(const std::filesystem::path& path, int descriptor, const struct stat& status);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const {
    return {start_, static_cast<size_t>(status_.st_size)};
  }

  /// Throws if the file was written in place, and from then on. Replacing it by a rename, or
  /// deleting it, is no change, since the mapping keeps the old file. The first call opens the
  /// file again, so that one which is never watched holds no descriptor.
  void require_unchanged() const;

  /// An entry in the handler's list.
  struct Region;

 private:
  volatile uint64_t& canary() const;
  /// The file's status now, unless the descriptor is not, or no longer, of this file.
  std::optional<struct stat> watched_status() const;

  std::filesystem::path path_;
  struct stat status_;
  size_t length_;  ///< Whole pages, of which the last is the canary's.
  std::byte* start_;
  Region* region_;
  mutable std::once_flag opened_;
  mutable int descriptor_ = -1;
  mutable std::atomic<bool> has_changed_ = false;
};

}  // namespace taper
