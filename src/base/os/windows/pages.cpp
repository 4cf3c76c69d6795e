#include "base/os/pages.h"

#include <algorithm>
#include <new>

#include "base/integers.h"
#include "base/os/windows/win32.h"

namespace taper::os {

int64_t page_size() { return 4096; }  // On every x86-64 Windows.

// Pages count against the commit limit at once, but take memory only when they are touched.
// Large pages would need a privilege and are never lazy, so all are small.
std::shared_ptr<std::byte> map_zeros(int64_t bytes, PageKind kind) {
  const DWORD watch = kind == PageKind::Small ? MEM_WRITE_WATCH : 0;
  void* const address = VirtualAlloc(nullptr, std::max<int64_t>(bytes, 1),
                                     MEM_RESERVE | MEM_COMMIT | watch, PAGE_READWRITE);
  if (address == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(address),
          [](std::byte* pages) { VirtualFree(pages, 0, MEM_RELEASE); }};
}

std::vector<bool> touched_pages(std::span<const std::byte> memory) {
  auto* const start = const_cast<std::byte*>(memory.data());
  std::vector<void*> written(ceil_div(std::ssize(memory), page_size()));
  ULONG_PTR count = written.size();
  DWORD granularity = 0;
  if (GetWriteWatch(0, start, memory.size(), written.data(), &count, &granularity) != 0) return {};
  std::vector<bool> touched(written.size());
  for (void* const page : std::span(written).first(count))
    touched[(static_cast<std::byte*>(page) - start) / page_size()] = true;
  return touched;
}

}  // namespace taper::os
