#include <cstring>

#include "support/support.h"

namespace taper::test {

/// No page can be protected, so a pattern follows that is NaN as a float, and must stay.
std::shared_ptr<std::byte> guarded_memory(int64_t bytes) {
  static constexpr int64_t kGuard = 256;
  auto* const memory = new std::byte[bytes + kGuard];
  std::memset(memory + bytes, 0xFF, kGuard);
  return {memory, [bytes](const std::byte* start) {
            EXPECT_EQ(std::count(start + bytes, start + bytes + kGuard, std::byte{0xFF}), kGuard);
            delete[] start;
          }};
}

}  // namespace taper::test
