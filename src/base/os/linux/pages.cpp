#include "base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/fork.h"
#include "base/integers.h"
#include "base/os/linux/descriptor.h"

namespace taper::os {
namespace {

/// pagemap has a word for each virtual page, as proc_pid_pagemap(5) describes. An anonymous page
/// that is neither present nor swapped has never been written. mincore(2) would miss the swapped.
std::vector<bool> read_pagemap(std::span<const std::byte> memory) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr int64_t kWord = sizeof(uint64_t);
  // Opened each time, since a descriptor that a child inherits describes its parent.
  const Descriptor pagemap("/proc/self/pagemap");
  if (pagemap.number() < 0) return {};
  const auto first = static_cast<int64_t>(reinterpret_cast<uintptr_t>(memory.data()) / page_size());
  std::vector<bool> touched(ceil_div(std::ssize(memory), page_size()));
  std::array<uint64_t, 1024> words;
  for (int64_t done = 0; done < std::ssize(touched); done += std::ssize(words)) {
    const int64_t count = std::min(std::ssize(words), std::ssize(touched) - done);
    if (pread(pagemap.number(), words.data(), count * kWord, (first + done) * kWord) !=
        count * kWord) {
      return {};
    }
    for (int64_t k = 0; k < count; ++k) {
      if ((words[k] & kPresentOrSwapped) != 0) touched[done + k] = true;
    }
  }
  return touched;
}

/// Under an emulator, pagemap may be a stub or describe the host's addresses.
bool pagemap_shows_writes() {
  const std::shared_ptr<std::byte> pages = map_zeros(3 * page_size(), PageKind::Small);
  *static_cast<volatile std::byte*>(pages.get() + page_size()) = std::byte{1};
  return read_pagemap({pages.get(), static_cast<size_t>(3 * page_size())}) ==
         std::vector{false, true, false};
}

}  // namespace

int64_t page_size() { return getpagesize(); }

std::shared_ptr<std::byte> map_zeros(int64_t bytes, PageKind kind) {
  // A last huge page that would be mostly empty stays small.
  const int64_t huge_bytes =
      kind == PageKind::Huge ? checked_add(bytes, kHugePage / 2) / kHugePage * kHugePage : 0;
  const int64_t alignment = huge_bytes > 0 ? kHugePage : page_size();
  const int64_t used = std::max({bytes, huge_bytes, int64_t{1}});
  const int64_t length = checked_add(used, page_size() - 1) / page_size() * page_size();
  const int64_t padded = checked_add(length, alignment - page_size());
  void* const address =
      mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();

  // What was mapped only to find an aligned start is given back.
  const int64_t head = -reinterpret_cast<uintptr_t>(address) % alignment;
  std::byte* const start = static_cast<std::byte*>(address) + head;
  if (head > 0) munmap(address, head);
  if (head + length < padded) munmap(start + length, padded - head - length);

  if (huge_bytes > 0) madvise(start, huge_bytes, MADV_HUGEPAGE);
  if (kind == PageKind::Small) madvise(start, length, MADV_NOHUGEPAGE);
  return {start, [length](std::byte* pages) { munmap(pages, length); }};
}

std::vector<bool> touched_pages(std::span<const std::byte> memory) {
  if (!made_once([] { return pagemap_shows_writes(); })) return {};
  return read_pagemap(memory);
}

}  // namespace taper::os
