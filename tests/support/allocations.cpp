// Replaces the global allocation functions with ones that count. Those for arrays call these.
#include <atomic>
#include <cstdlib>
#include <new>

#include "support/support.h"

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> deletions = 0;

#ifdef _WIN32
void* allocate_aligned(size_t bytes, size_t alignment) { return _aligned_malloc(bytes, alignment); }
void free_aligned(void* memory) { _aligned_free(memory); }
#else
void* allocate_aligned(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}
void free_aligned(void* memory) { std::free(memory); }
#endif

void* allocate_counted(size_t bytes, size_t alignment) {
  void* const memory = allocate_aligned(bytes, std::max(alignment, alignof(std::max_align_t)));
  if (memory != nullptr) ++allocations;
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void free_counted(void* memory) {
  if (memory != nullptr) ++deletions;
  free_aligned(memory);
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
