#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>

namespace taper::download {

/// As much of a file as has arrived. It lives only as long as the command, so it is never synced.
class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path path);

  int64_t size() const { return size_; }
  void append(const char* data, int64_t size);
  void clear();
  void close();

 private:
  void check() const;

  std::filesystem::path path_;
  std::ofstream stream_;
  int64_t size_ = 0;
};

}  // namespace taper::download
