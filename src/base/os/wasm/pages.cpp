#include "base/os/pages.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "base/integers.h"

namespace taper::os {

/// The host's usual size, which decides what a write commits. WebAssembly's own is 64 KiB.
int64_t page_size() { return 4096; }

std::shared_ptr<std::byte> map_zeros(int64_t bytes, PageKind kind) {
  const int64_t length = checked_add(bytes, page_size()) / page_size() * page_size();
  if (length > PTRDIFF_MAX) throw std::bad_alloc();
  auto* const start = static_cast<std::byte*>(std::aligned_alloc(page_size(), length));
  if (start == nullptr) throw std::bad_alloc();
  // Memory that the heap has just grown by is zeros, and the host commits none that is only read.
  for (std::byte* page = start; page < start + length; page += page_size()) {
    uint64_t bits = kind == PageKind::Huge ? 1 : 0;
    for (int64_t at = 0; bits == 0 && at < page_size(); at += sizeof(bits))
      std::memcpy(&bits, page + at, sizeof(bits));
    if (bits != 0) std::memset(page, 0, page_size());
  }
  return {start, std::free};
}

std::vector<bool> touched_pages(std::span<const std::byte> /*memory*/) { return {}; }

}  // namespace taper::os
