#include "base/os/mapped_file.h"

#include "base/os/windows/win32.h"

namespace taper::os {

/// The view, and a handle of its file. While that is open, Windows lets nobody write to the file or
/// cut it short, so there is no change to watch for.
class MappedFile::Watcher {
 public:
  Watcher(const std::filesystem::path& path, HANDLE file) {
    HANDLE copy = nullptr;
    if (!DuplicateHandle(GetCurrentProcess(), file, GetCurrentProcess(), &copy, 0, FALSE,
                         DUPLICATE_SAME_ACCESS)) {
      fail_with_last_error("map", path);
    }
    file_.reset(copy);
    const Handle mapping(CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr));
    if (mapping != nullptr) view_ = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0);
    if (view_ == nullptr) fail_with_last_error("map", path);
  }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() { UnmapViewOfFile(view_); }

  const std::byte* start() const { return static_cast<const std::byte*>(view_); }

 private:
  Handle file_;
  const void* view_ = nullptr;
};

MappedFile::MappedFile(const InputFile& file)
    : watcher_(std::make_unique<Watcher>(file.path(), as_handle(file.handle_))),
      bytes_(watcher_->start(), file.size()) {}

MappedFile::~MappedFile() = default;

void MappedFile::require_unchanged() const {}

// Unlocking pages that are not locked is the documented way to take them out of the working set.
void MappedFile::release_pages(std::span<const std::byte> part) {
  if (!part.empty()) VirtualUnlock(const_cast<std::byte*>(part.data()), part.size());
}

void MappedFile::prepare_thread() {}

}  // namespace taper::os
