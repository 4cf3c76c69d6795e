// Virtual memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace taper::os {

int64_t page_size();
inline constexpr int64_t kHugePage = int64_t{2} << 20;

enum class PageKind : uint8_t {
  Small,  ///< For sparse data: a write commits no more than `page_size()` bytes.
  Huge,   ///< For dense data: huge pages where the system has them and they would be half full.
};

/// Zeroed, page-aligned memory that a forked child gets a copy of. Pages that are never written
/// cost nothing. Throws `std::bad_alloc`.
std::shared_ptr<std::byte> map_zeros(int64_t bytes, PageKind kind);

/// For each page of memory from `map_zeros`, false only if it certainly still holds zeros.
/// It touches none of them. Empty if the system cannot tell, as Windows cannot of `Huge` pages.
std::vector<bool> touched_pages(std::span<const std::byte> memory);

}  // namespace taper::os
