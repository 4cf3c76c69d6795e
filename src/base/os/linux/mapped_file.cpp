#include "base/os/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "base/integers.h"
#include "base/os/linux/bus_errors.h"
#include "base/os/pages.h"

namespace taper::os {

/// The mapping, followed by a canary: a private copy of a page of the file, with a mark written on
/// it. Linux drops such copies when a file is truncated, which is how `cp` begins. That shows a
/// change whose size and time stamp are the old ones, as after `cp -p` from a reproducible build.
class MappedFile::Watcher {
 public:
  Watcher(const std::filesystem::path& path, int descriptor, int64_t size)
      : pages_(nullptr, Unmap{round_up(size, page_size()) + page_size()}) {
    std::error_code unnamed;
    path_ = std::filesystem::canonical(path, unnamed);
    if (fstat(descriptor, &status_) != 0) fail_with_errno("map", path.native());
    status_.st_size = size;
    void* const address = mmap(nullptr, length(), PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (address == MAP_FAILED) fail_with_errno("map", path.native());
    pages_.reset(static_cast<std::byte*>(address));
    if (mmap(canary_page(), page_size(), PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE,
             descriptor, 0) == MAP_FAILED) {
      fail_with_errno("map", path.native());
    }
    guard_.emplace(std::span(start(), length()));
    canary() = kCanary;
  }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() {
    if (watched_status()) close(descriptor_);
  }

  std::byte* start() const { return pages_.get(); }
  const std::filesystem::path& path() const { return path_; }

  bool has_changed() {
    std::call_once(opened_, [&] {
      descriptor_ = open(path_.c_str(), O_PATH | O_CLOEXEC);
      if (descriptor_ >= 0 && !watched_status()) close(std::exchange(descriptor_, -1));
    });
    const std::optional<struct stat> now = watched_status();
    const bool was_written =
        now && (now->st_size != status_.st_size || now->st_mtim.tv_sec != status_.st_mtim.tv_sec ||
                now->st_mtim.tv_nsec != status_.st_mtim.tv_nsec);
    if (!has_changed_ && (was_written || canary() != kCanary)) has_changed_ = true;
    return has_changed_;
  }

 private:
  static constexpr uint64_t kCanary = 0x9E37'79B9'7F4A'7C15;

  struct Unmap {
    int64_t length;
    void operator()(std::byte* start) const { munmap(start, length); }
  };

  int64_t length() const { return pages_.get_deleter().length; }
  std::byte* canary_page() const { return start() + length() - page_size(); }
  volatile uint64_t& canary() const { return *reinterpret_cast<uint64_t*>(canary_page()); }

  /// The file's status now, unless the descriptor is not, or no longer, of this file.
  std::optional<struct stat> watched_status() const {
    struct stat now{};
    const bool is_own = descriptor_ >= 0 && fstat(descriptor_, &now) == 0 &&
                        now.st_dev == status_.st_dev && now.st_ino == status_.st_ino;
    return is_own ? std::optional(now) : std::nullopt;
  }

  std::filesystem::path path_;
  struct stat status_{};
  std::unique_ptr<std::byte, Unmap> pages_;
  /// It ends before the pages are unmapped, so the handler never replaces what is mapped there
  /// next.
  std::optional<BusErrorGuard> guard_;
  std::once_flag opened_;
  int descriptor_ = -1;
  std::atomic<bool> has_changed_ = false;
};

MappedFile::MappedFile(const InputFile& file)
    : watcher_(std::make_unique<Watcher>(file.path(), file.handle_, file.size())),
      bytes_(watcher_->start(), file.size()) {}

MappedFile::~MappedFile() = default;

void MappedFile::require_unchanged() const {
  ensure_bus_error_handler();
  unblock_bus_errors();
  if (!watcher_->has_changed()) return;
  throw Error(ErrorKind::Io,
              fmt::format("{} was changed while it was in use", watcher_->path().native()), "",
              "load it again. To replace a file that is in use, write a new one and rename it");
}

void MappedFile::release_pages(std::span<const std::byte> part) {
  if (part.empty()) return;
  const size_t head = reinterpret_cast<uintptr_t>(part.data()) % page_size();
  madvise(const_cast<std::byte*>(part.data()) - head, head + part.size(), MADV_DONTNEED);
}

void MappedFile::prepare_thread() { unblock_bus_errors(); }

}  // namespace taper::os
