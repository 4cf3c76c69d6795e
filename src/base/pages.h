// Address space, of which a user takes a part at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace taper {

/// As `allocate_pages`, but outside the memory limit. The caller claims what it uses.
std::shared_ptr<std::byte> reserve_pages(int64_t bytes);

/// Counts the bytes toward the memory limit for as long as the result lives.
std::shared_ptr<const void> hold_claim(int64_t bytes);

}  // namespace taper
