#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>
#include <vector>

#include "base/cancellation.h"
#include "base/check.h"

namespace taper {

AtomicFile::AtomicFile(const std::filesystem::path& path) : path_(path) {
  // The rename must replace a link's target rather than the link, and never a device.
  namespace fs = std::filesystem;
  std::error_code absent;
  if (fs::exists(fs::symlink_status(path, absent))) {
    path_ = fs::canonical(path, absent);
    if (!fs::is_regular_file(path_, absent)) {
      const char* other = fs::exists(path, absent) ? "not a regular file" : "a link to nothing";
      fail(ErrorKind::Io, "cannot write {}: it is {}", path.native(),
           fs::is_directory(path, absent) ? "a folder" : other);
    }
  }
  temporary_ = path_.parent_path() / fmt::format(".taper-{:08x}.tmp", std::random_device{}());
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_with_errno("write", path.native());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, int64_t size) {
  // A piece that the system has read is still in the cache for the observer.
  constexpr int64_t kPiece = int64_t{1} << 20;
  for (int64_t done = 0; done < size;) {
    poll_cancellation();
    const std::byte* piece = static_cast<const std::byte*>(data) + done;
    const ssize_t written = ::write(descriptor_, piece, std::min(size - done, kPiece));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_with_errno("write", path_.native());
    if (observer_) observer_({piece, static_cast<size_t>(written)});
    done += written;
  }
  size_ += size;
}

void AtomicFile::pad_to(int64_t size) {
  const std::vector<char> zeros(size - size_);
  write(zeros.data(), std::ssize(zeros));
}

void AtomicFile::close() {
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) {
    fail_with_errno("write", path_.native());
  }
}

void AtomicFile::commit() {
  close();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno("write", path_.native());
  temporary_.clear();
}

}  // namespace taper
