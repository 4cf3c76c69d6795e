#include "base/pages.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "base/integers.h"
#include "base/memory.h"
#include "base/memory_limit.h"

namespace taper {

#ifdef TAPER_SANITIZE
// AddressSanitizer guards only the heap.
std::shared_ptr<std::byte> reserve_pages(int64_t bytes) {
  constexpr auto kAligned = static_cast<std::align_val_t>(kAlignment);
  return {static_cast<std::byte*>(std::memset(operator new(bytes, kAligned), 0, bytes)),
          [](std::byte* memory) { operator delete(memory, kAligned); }};
}
#else
std::shared_ptr<std::byte> reserve_pages(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  const int64_t length = checked_add(bytes, 2 * kHugePage);
  void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  void* start = pages;
  size_t space = length;
  std::align(kHugePage, bytes, start, space);
#ifdef MADV_HUGEPAGE
  // A last page that would be mostly empty stays small.
  madvise(start, (bytes + (kHugePage / 2)) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(start), [pages, length](std::byte*) { munmap(pages, length); }};
}
#endif

std::shared_ptr<const void> hold_claim(int64_t bytes) {
  claim_memory(bytes);
  return {nullptr, [bytes](const void*) { return_memory(bytes); }};
}

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  const std::shared_ptr<const void> claim = hold_claim(bytes);
  const std::shared_ptr<std::byte> pages = reserve_pages(bytes);
  return {pages.get(), [claim, pages](std::byte*) {}};
}

}  // namespace taper
