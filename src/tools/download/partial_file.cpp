#include "tools/download/partial_file.h"

#include <utility>

#include "base/check.h"

namespace taper::download {

PartialFile::PartialFile(std::filesystem::path path) : path_(std::move(path)) { clear(); }

void PartialFile::append(const char* data, int64_t size) {
  stream_.write(data, size);
  check();
  size_ += size;
}

void PartialFile::clear() {
  if (stream_.is_open()) close();
  stream_.open(path_, std::ios::binary | std::ios::trunc);
  check();
  size_ = 0;
}

void PartialFile::close() {
  stream_.close();
  check();
}

void PartialFile::check() const {
  if (!stream_) fail_with_errno("write", path_.native());
}

}  // namespace taper::download
