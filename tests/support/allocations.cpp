// Replaces the global allocation functions with ones that count. Those for arrays call these.
#include <atomic>
#include <cstdlib>
#include <new>

#include "support/support.h"

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> deletions = 0;

void* allocate_counted(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), bytes) != 0)
    return nullptr;
  ++allocations;
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void free_counted(void* memory) {
  if (memory != nullptr) ++deletions;
  std::free(memory);
}

}  // namespace

int64_t taper::test::allocation_count() { return allocations; }
int64_t taper::test::live_allocation_count() { return allocations - deletions; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return or_throw(allocate_counted(bytes, 1)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return or_throw(allocate_counted(bytes, static_cast<size_t>(alignment)));
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocate_counted(bytes, 1);
}
void* operator new(size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return allocate_counted(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { free_counted(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { free_counted(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  free_counted(memory);
}
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  free_counted(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
