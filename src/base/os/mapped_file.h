// Files mapped into memory, and what happens when another program writes to one.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/os/files.h"

namespace taper::os {

/// A read-only mapping shows whatever is later written to its file, and faults where the file was
/// cut short. This one survives such a fault, after which it reads as zeros, and can tell whether
/// what was read from it so far is the file's original content. On Windows nobody can write to
/// the file meanwhile.
class MappedFile {
 public:
  /// The file may be closed afterwards.
  explicit MappedFile(const InputFile& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Throws if the file was written in place, and from then on. Replacing it by a rename, or
  /// deleting it, is no change, since the mapping keeps the old file. The first call opens the
  /// file again, so that a file that is never watched holds no descriptor.
  ///
  /// It also prepares the calling thread to survive a fault, so call it before reading too.
  void require_unchanged() const;

  /// Lets the system have back the pages that hold a part of `bytes()`. They stay readable.
  static void release_pages(std::span<const std::byte> part);

  /// Prepares a new thread to survive a fault in any mapped file.
  static void prepare_thread();

 private:
  class Watcher;

  std::unique_ptr<Watcher> watcher_;
  std::span<const std::byte> bytes_;
};

}  // namespace taper::os
