#include "base/os/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/os/linux/descriptor.h"

namespace taper::os {
namespace {

namespace fs = std::filesystem;

/// False if the file has an access control list that could not be copied.
bool copy_access_list(const fs::path& from, int to) {
  constexpr const char* kName = "system.posix_acl_access";
  fremovexattr(to, kName);  // The folder may have given it one.
  std::vector<char> list(std::max<ssize_t>(getxattr(from.c_str(), kName, nullptr, 0), 0));
  return list.empty() ||
         (getxattr(from.c_str(), kName, list.data(), list.size()) == std::ssize(list) &&
          fsetxattr(to, kName, list.data(), list.size(), 0) == 0);
}

/// As far as this process may. Where the group's rights cannot go to the same people, they shrink
/// to everyone's.
void copy_permissions(const fs::path& from, int to) {
  struct stat old{};
  if (stat(from.c_str(), &old) != 0) return;
  mode_t mode = old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  const bool keeps_group =
      fchown(to, old.st_uid, old.st_gid) == 0 || fchown(to, -1, old.st_gid) == 0;
  if (!keeps_group || !copy_access_list(from, to)) mode &= ~S_IRWXG | (mode << 3);
  fchmod(to, mode);  // Some file systems have no modes.
}

}  // namespace

InputFile::InputFile(const fs::path& path) : path_(path) {
  Descriptor file(path);
  struct stat status{};
  if (file.number() < 0 || fstat(file.number(), &status) != 0)
    fail_with_errno("open", path.native());
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::Io, "cannot open {}: it is {}", path.native(),
         S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  size_ = status.st_size;
  handle_ = file.release();
}

InputFile::~InputFile() { ::close(handle_); }

int64_t InputFile::read(std::span<std::byte> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = ::read(handle_, buffer.data() + done, buffer.size() - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_with_errno("read", path_.native());
    done += std::max<ssize_t>(count, 0);
  }
  return static_cast<int64_t>(done);
}

ReplacementFile::ReplacementFile(fs::path path, fs::path target)
    : path_(std::move(path)), target_(std::move(target)) {
  const mode_t mode = access(target_.c_str(), F_OK) == 0 ? 0600 : 0666;
  handle_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (handle_ < 0) fail_with_errno("write", target_.native());
}

ReplacementFile::~ReplacementFile() {
  if (handle_ >= 0) ::close(handle_);
  if (!path_.empty()) unlink(path_.c_str());
}

void ReplacementFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(handle_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_errno("write", target_.native());
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
}

void ReplacementFile::close() {
  if (handle_ >= 0 && ::close(std::exchange(handle_, -1)) != 0)
    fail_with_errno("write", target_.native());
}

void ReplacementFile::start_write_back(int64_t offset, int64_t size) const {
  if (handle_ >= 0) {
    sync_file_range(handle_, offset, size, SYNC_FILE_RANGE_WRITE);
  } else {
    sync_file_range(Descriptor(path_).number(), offset, size, SYNC_FILE_RANGE_WRITE);
  }
}

// The file is opened again, since a library that writes it by its path may have replaced it.
void ReplacementFile::sync() const {
  const Descriptor file(path_);
  if (file.number() < 0) fail_with_errno("write", target_.native());
  copy_permissions(target_, file.number());
  // EINVAL is from a file system that has nothing to sync with.
  if (fsync(file.number()) != 0 && errno != EINVAL) fail_with_errno("write", target_.native());
}

void ReplacementFile::rename() {
  if (std::rename(path_.c_str(), target_.c_str()) != 0) fail_with_errno("write", target_.native());
  path_.clear();
}

void sync_folder(const fs::path& folder) { fsync(Descriptor(folder / ".").number()); }

}  // namespace taper::os
