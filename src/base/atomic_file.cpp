#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "base/cancellation.h"
#include "base/check.h"
#include "base/os/linux/descriptor.h"

namespace taper {
namespace {

namespace fs = std::filesystem;
using os::Descriptor;

/// The disk then works while the caller does, which leaves little for the sync to wait for. A size
/// of 0 reaches to the end.
void start_write_back(int descriptor, int64_t offset, int64_t size) {
  sync_file_range(descriptor, offset, size, SYNC_FILE_RANGE_WRITE);
}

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

/// Makes the new names in it last. The files are whole either way, so a failure is no error.
void sync_folder(const fs::path& folder) { fsync(Descriptor(folder / ".").number()); }

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : path_(path) {
  // The rename must replace a link's target rather than the link, and never a device.
  std::error_code absent;
  const bool replaces = fs::exists(fs::symlink_status(path, absent));
  if (replaces) {
    path_ = fs::canonical(path, absent);
    if (!fs::is_regular_file(path_, absent)) {
      const char* other = fs::exists(path, absent) ? "not a regular file" : "a link to nothing";
      fail(ErrorKind::Io, "cannot write {}: it is {}", path.native(),
           fs::is_directory(path, absent) ? "a folder" : other);
    }
  }
  temporary_ = path_.parent_path() / fmt::format(".taper-{:08x}.tmp", std::random_device{}());
  // The file that it replaces may be private.
  const mode_t mode = replaces ? 0600 : 0666;
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) fail_with_errno("write", path.native());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, int64_t size) {
  // A piece that the system has read is still in the cache for the observer.
  constexpr int64_t kPiece = int64_t{1} << 20;
  constexpr int64_t kWriteBack = 8 * kPiece;
  for (int64_t done = 0; done < size;) {
    poll_cancellation();
    const std::byte* piece = static_cast<const std::byte*>(data) + done;
    const ssize_t written = ::write(descriptor_, piece, std::min(size - done, kPiece));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_with_errno("write", path_.native());
    if (observer_) observer_({piece, static_cast<size_t>(written)});
    done += written;
    size_ += written;
    if (const int64_t past = size_ % kWriteBack; past < written)
      start_write_back(descriptor_, size_ - past - kWriteBack, kWriteBack);
  }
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

void AtomicFile::sync() const {
  const Descriptor file(temporary_);
  if (file.number() < 0) fail_with_errno("write", path_.native());
  copy_permissions(path_, file.number());
  // EINVAL is from a file system that has nothing to sync with.
  if (fsync(file.number()) != 0 && errno != EINVAL) fail_with_errno("write", path_.native());
}

void AtomicFile::publish() {
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno("write", path_.native());
  temporary_.clear();
}

void AtomicFile::commit() {
  close();
  sync();
  publish();
  sync_folder(path_.parent_path());
}

void AtomicFile::commit_all(std::list<AtomicFile>& files) {
  for (AtomicFile& file : files) {
    file.close();
    start_write_back(Descriptor(file.temporary_).number(), 0, 0);
  }
  for (const AtomicFile& file : files) file.sync();
  std::set<fs::path> folders;
  for (AtomicFile& file : files) {
    file.publish();
    folders.insert(file.path_.parent_path());
  }
  for (const fs::path& folder : folders) sync_folder(folder);
}

}  // namespace taper
