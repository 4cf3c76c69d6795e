#include "base/atomic_file.h"

#include <algorithm>
#include <random>
#include <set>
#include <vector>

#include "base/cancellation.h"
#include "base/check.h"
#include "base/paths.h"

namespace taper {
namespace {

os::ReplacementFile create_neighbor(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  // The rename must replace a link's target rather than the link, and never a device.
  fs::path target = path;
  std::error_code absent;
  if (fs::exists(fs::symlink_status(path, absent))) {
    target = fs::canonical(path, absent);
    if (!fs::is_regular_file(target, absent)) {
      const char* other = fs::exists(path, absent) ? "not a regular file" : "a link to nothing";
      fail(ErrorKind::Io, "cannot write {}: it is {}", path_text(path),
           fs::is_directory(path, absent) ? "a folder" : other);
    }
  }
  return {target.parent_path() / fmt::format(".taper-{:08x}.tmp", std::random_device{}()), target};
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : file_(create_neighbor(path)) {}

void AtomicFile::write(const void* data, int64_t size) {
  // A piece that the system has read is still in the cache for the observer.
  constexpr int64_t kPiece = int64_t{1} << 20;
  // The disk works while the caller does, which leaves little for the sync to wait for.
  constexpr int64_t kWriteBack = 8 * kPiece;
  for (int64_t done = 0; done < size; done += kPiece) {
    poll_cancellation();
    const int64_t length = std::min(size - done, kPiece);
    const std::span piece(static_cast<const std::byte*>(data) + done, length);
    file_.write(piece);
    if (observer_) observer_(piece);
    size_ += length;
    if (const int64_t past = size_ % kWriteBack; past < length)
      file_.start_write_back(size_ - past - kWriteBack, kWriteBack);
  }
}

void AtomicFile::pad_to(int64_t size) {
  const std::vector<char> zeros(size - size_);
  write(zeros.data(), std::ssize(zeros));
}

void AtomicFile::commit() {
  file_.close();
  file_.sync();
  file_.rename();
  os::sync_folder(path().parent_path());
}

void AtomicFile::commit_all(std::list<AtomicFile>& files) {
  for (AtomicFile& file : files) {
    file.close();
    file.file_.start_write_back(0, 0);
  }
  for (const AtomicFile& file : files) file.file_.sync();
  std::set<std::filesystem::path> folders;
  for (AtomicFile& file : files) {
    file.file_.rename();
    folders.insert(file.path().parent_path());
  }
  for (const std::filesystem::path& folder : folders) os::sync_folder(folder);
}

}  // namespace taper
