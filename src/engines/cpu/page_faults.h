#pragma once

#include <cstddef>

#include "base/integers.h"
#include "base/os/pages.h"
#include "base/thread_pool.h"

namespace taper::cpu {

/// Writes a zero to each huge page that begins within these bytes of `memory`. Left to a kernel,
/// all threads would meet the same new page, and each would clear it.
inline void fault_in(std::byte* memory, Interval bytes, ThreadPool& pool) {
  const int64_t first = ceil_div(bytes.begin, os::kHugePage);
  pool.for_each(ceil_div(bytes.end, os::kHugePage) - first, [&](int64_t page, int /*thread*/) {
    *static_cast<volatile std::byte*>(memory + ((first + page) * os::kHugePage)) = std::byte{0};
  });
}

}  // namespace taper::cpu
