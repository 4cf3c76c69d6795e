#include "base/os/pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "base/lazy_caches.h"

namespace taper::test {
namespace {

TEST(LazyZeros, AForkedChildSeesItsOwnWritesAndPagesThatWereSwappedOut) {
  Tensor cache = empty_cache();
  assign_everywhere(cache, 0);
  floats_of(cache)[0] = 1;
  madvise(cache.mutable_data(), cache.byte_count(), MADV_PAGEOUT);  // If the machine has swap.
  const pid_t child = fork();
  if (child == 0) {
    floats_of(cache)[kCacheFloats - 1] = 2;
    Tensor snapshot = empty_cache();
    assign_sparsely(snapshot, cache);
    _exit(floats_of(snapshot)[0] == 1 && floats_of(snapshot)[kCacheFloats - 1] == 2 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(floats_of(cache)[kCacheFloats - 1], 0);
}

TEST(LazyZeros, IsRightWhenTheSystemCannotTellWhichPagesWereTouched) {
  Tensor cache = empty_cache();
  Tensor snapshot = empty_cache();
  assign_everywhere(cache, 0);
  floats_of(cache)[0] = 1;
  floats_of(snapshot)[kCacheFloats - 1] = 2;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const rlimit none = {0, descriptors.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  assign_sparsely(cache, snapshot);
  setrlimit(RLIMIT_NOFILE, &descriptors);
  EXPECT_EQ(floats_of(cache)[0], 0);
  EXPECT_EQ(floats_of(cache)[kCacheFloats - 1], 2);
}

TEST(Pages, AreZeroedAndAlignedForHugePagesOnlyIfLarge) {
  const auto address_space = [] {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * os::page_size();
  };
  for (const int64_t bytes : {1, 100'000, 5 << 20}) {
    std::vector<std::shared_ptr<std::byte>> blocks(64);
    const int64_t before = address_space();
    for (std::shared_ptr<std::byte>& block : blocks) {
      block = os::map_zeros(bytes, os::PageKind::Huge);
      EXPECT_EQ(std::exchange(block.get()[bytes - 1], std::byte{1}), std::byte{0});
      EXPECT_EQ(reinterpret_cast<uintptr_t>(block.get()) % (bytes > 1 << 20 ? 2 << 20 : 4096), 0);
      if (bytes > 1 << 20) block.reset();
    }
    EXPECT_LT(address_space() - before, 32 << 20) << bytes;
  }
}

}  // namespace
}  // namespace taper::test
