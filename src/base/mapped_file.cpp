#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/fork.h"
#include "base/integers.h"

namespace taper {

/// Regions are reused and never freed, so that a signal handler can walk them without a lock.
struct MappedFile::Region {
  std::atomic<std::byte*> start;  ///< Null while it is free.
  std::atomic<size_t> length;
  Region* next;
};

namespace {

using Region = MappedFile::Region;

constexpr uint64_t kCanary = 0x9E37'79B9'7F4A'7C15;

std::atomic<Region*> regions = nullptr;
struct sigaction earlier_action;
/// The thread that last gave a signal back to that.
std::atomic<pid_t> forwarder = 0;

/// Puts zeros in the place of the mapping that holds the address, and so of its canary too.
bool replace_with_zeros(const void* address) {
  for (const Region* region = regions; region != nullptr; region = region->next) {
    std::byte* const start = region->start;
    const size_t length = region->length;
    const auto offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (start != nullptr && offset < length && start == region->start) {
      return mmap(start, length, PROT_READ | PROT_WRITE,
                  MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
    }
  }
  return false;
}

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  if (info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr)) return;
  // The earlier handler may pass the signal back here, if it was installed over this one.
  if (forwarder.exchange(gettid()) == gettid()) {
    std::signal(number, SIG_DFL);
  } else {
    sigaction(number, &earlier_action, nullptr);
  }
  // A fault happens again by itself, unlike a signal that a process sent.
  if (info->si_code <= 0) std::raise(number);
}

/// Others replace the handler with theirs, as each of PyTorch's DataLoader workers does.
void ensure_handler() {
  const auto is_installed = [] {
    struct sigaction current{};
    return sigaction(SIGBUS, nullptr, &current) == 0 && current.sa_sigaction == on_bus_error;
  };
  if (is_installed()) return;
  const std::unique_lock lock = delay_forks();
  if (is_installed()) return;
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;  // Go's runtime insists on the second.
  forwarder = 0;
  sigaction(SIGBUS, &action, &earlier_action);
}

Region* watch(std::byte* start, size_t length) {
  ensure_handler();
  const std::unique_lock lock = delay_forks();
  Region* region = regions;
  while (region != nullptr && region->start != nullptr) region = region->next;
  if (region == nullptr) regions = region = new Region{nullptr, 0, regions};
  region->length = length;
  region->start = start;
  return region;
}

}  // namespace

// The canary is a private copy of a page of the file, with a mark written on it. Linux drops such
// copies when a file is truncated, which is how `cp` begins. That shows a change whose size and
// time stamp are the old ones, as they are after `cp -p` from a reproducible build.
MappedFile::MappedFile(const std::filesystem::path& path, int descriptor, const struct stat& status)
    : status_(status), length_(round_up(status.st_size, getpagesize()) + getpagesize()) {
  std::error_code unnamed;
  path_ = std::filesystem::canonical(path, unnamed);
  void* const address = mmap(nullptr, length_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail_with_errno("map", path.native());
  start_ = static_cast<std::byte*>(address);
  if (mmap(start_ + length_ - getpagesize(), getpagesize(), PROT_READ | PROT_WRITE,
           MAP_FIXED | MAP_PRIVATE, descriptor, 0) == MAP_FAILED) {
    munmap(start_, length_);
    fail_with_errno("map", path.native());
  }
  region_ = watch(start_, length_);
  canary() = kCanary;
}

MappedFile::~MappedFile() {
  if (watched_status()) close(descriptor_);
  region_->start = nullptr;
  munmap(start_, length_);
}

volatile uint64_t& MappedFile::canary() const {
  return *reinterpret_cast<uint64_t*>(start_ + length_ - getpagesize());
}

std::optional<struct stat> MappedFile::watched_status() const {
  struct stat now{};
  const bool is_own = descriptor_ >= 0 && fstat(descriptor_, &now) == 0 &&
                      now.st_dev == status_.st_dev && now.st_ino == status_.st_ino;
  return is_own ? std::optional(now) : std::nullopt;
}

void MappedFile::require_unchanged() const {
  std::call_once(opened_, [&] {
    descriptor_ = open(path_.c_str(), O_PATH | O_CLOEXEC);
    if (descriptor_ >= 0 && !watched_status()) close(std::exchange(descriptor_, -1));
  });
  ensure_handler();
  const std::optional<struct stat> now = watched_status();
  const bool was_written =
      now && (now->st_size != status_.st_size || now->st_mtim.tv_sec != status_.st_mtim.tv_sec ||
              now->st_mtim.tv_nsec != status_.st_mtim.tv_nsec);
  if (!has_changed_ && !was_written && canary() == kCanary) return;
  has_changed_ = true;
  throw Error(ErrorKind::Io, fmt::format("{} was changed while it was in use", path_.native()), "",
              "load it again. To replace a file that is in use, write a new one and rename it");
}

}  // namespace taper
