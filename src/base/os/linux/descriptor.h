#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

namespace taper::os {

/// A file or a folder that is open for reading.
class Descriptor {
 public:
  /// Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const std::filesystem::path& path)
      : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  /// Negative, with `errno` set, if it could not be opened.
  int number() const { return number_; }
  /// The caller must then close it.
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

}  // namespace taper::os
