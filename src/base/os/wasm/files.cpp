// A page has no files, and the package does not link this. Under Node, the tests read theirs here.
// Only the compiler replaces files.
#include "base/os/files.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/check.h"
#include "base/memory.h"
#include "base/os/mapped_file.h"

namespace taper::os {

InputFile::InputFile(const std::filesystem::path& path) : path_(path) {
  std::error_code error;
  size_ = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) fail(ErrorKind::Io, "cannot open {}: {}", path.native(), error.message());
  handle_ = open(path.c_str(), O_RDONLY);
  if (handle_ < 0) fail_with_errno("open", path.native());
}

InputFile::~InputFile() { close(handle_); }

int64_t InputFile::read(std::span<std::byte> buffer) {
  const ssize_t count = ::read(handle_, buffer.data(), buffer.size());
  if (count < 0) fail_with_errno("read", path_.native());
  return count;
}

/// WebAssembly cannot map a file, so this holds a copy, which nothing can change.
class MappedFile::Watcher {
 public:
  std::shared_ptr<std::byte> copy;
};

MappedFile::MappedFile(const InputFile& file)
    : watcher_(std::make_unique<Watcher>(allocate(file.size()))) {
  const std::span buffer(watcher_->copy.get(), file.size());
  bytes_ = buffer.first(InputFile(file.path()).read(buffer));
}

MappedFile::~MappedFile() = default;
void MappedFile::require_unchanged() const {}
void MappedFile::release_pages(std::span<const std::byte> /*part*/) {}
void MappedFile::prepare_thread() {}

}  // namespace taper::os
