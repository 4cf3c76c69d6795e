#include "base/zero_pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "base/integers.h"
#include "base/memory.h"
#include "base/os/pages.h"
#include "support/support.h"
#include "taper/runtime.h"

namespace taper::test {
namespace {

Dims cache_shape() { return {4, 512, 1024}; }
constexpr int64_t kCacheFloats = int64_t{4} * 512 * 1024;

Tensor empty_cache() { return lazy_zeros(DType::Float32, cache_shape()); }

float* floats_of(Tensor& tensor) { return static_cast<float*>(tensor.mutable_data()); }

/// A plain view, as Python hands a snapshot back.
TensorView by_address(const Tensor& tensor) {
  return {tensor.dtype(), tensor.data(), tensor.shape()};
}

void assign_everywhere(Tensor& tensor, float value) {
  assign_sparsely(tensor, {DType::Float32, &value, tensor.shape(), Dims(tensor.shape().size())});
}

/// The pages that were read or written.
int64_t resident_pages(Tensor& tensor) {
  std::vector<unsigned char> pages(ceil_div(tensor.byte_count(), os::page_size()));
  EXPECT_EQ(mincore(tensor.mutable_data(), tensor.byte_count(), pages.data()), 0);
  return std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
}

bool have_equal_bytes(const Tensor& a, const TensorView& b) {
  return bytes_of(a) == bytes_of(Tensor::copy_of(b));
}

TEST(LazyZeros, SnapshotRestoreAndResetTouchOnlyWrittenPages) {
  Tensor cache = empty_cache();
  floats_of(cache)[5] = 1;
  floats_of(cache)[kCacheFloats - 1] = 2;
  Tensor snapshot = empty_cache();
  assign_sparsely(snapshot, cache);
  floats_of(cache)[5] = 3;
  floats_of(cache)[kCacheFloats / 2] = 4;

  assign_sparsely(cache, by_address(snapshot));
  EXPECT_EQ(floats_of(cache)[5], 1);
  EXPECT_EQ(floats_of(cache)[kCacheFloats / 2], 0);
  EXPECT_EQ(floats_of(cache)[kCacheFloats - 1], 2);
  assign_everywhere(cache, 0);
  if (!os::touched_pages({static_cast<const std::byte*>(cache.data()), 1}).empty()) {
    EXPECT_EQ(resident_pages(snapshot), 2);
    EXPECT_EQ(resident_pages(cache), 3);  // Cleared in place.
  }
  EXPECT_EQ(bytes_of(cache).find_first_not_of('\0'), std::string_view::npos);
}

TEST(LazyZeros, ZerosOfAnOrdinaryTensorCommitNothing) {
  std::vector<float> values(kCacheFloats);
  values[0] = 1;
  for (const Dims& strides : {contiguous_strides(cache_shape()), Dims{1, 4, 2048}}) {
    Tensor cache = empty_cache();
    assign_sparsely(cache, {DType::Float32, values.data(), cache_shape(), strides});
    if (!os::touched_pages({static_cast<const std::byte*>(cache.data()), 1}).empty()) {
      EXPECT_EQ(resident_pages(cache), 1);
    }
    EXPECT_EQ(floats_of(cache)[0], 1);
  }
}

TEST(LazyZeros, TakesAnyStridedViewOverAnyContent) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Case c(seed);
    const DType dtype = c.one_of({DType::Int8, DType::Int16, DType::Float32, DType::Int64});
    const Dims shape = {c.between(1, 3), c.between(0, 40), c.chance() ? 7 : c.between(900, 5000)};
    const auto scattered = [&](const Dims& its_shape) {
      Tensor tensor = lazy_zeros(dtype, its_shape);
      auto* const bytes = static_cast<uint8_t*>(tensor.mutable_data());
      for (int k = 0; k < 30 && tensor.byte_count() > 0; ++k)
        bytes[c.between(0, tensor.byte_count() - 1)] = k + 1;
      return tensor;
    };
    const Tensor source = scattered(shape);
    Layout layout = Layout::of(source);
    if (c.chance(0.7)) layout = layout.permute(c.random_order(3));
    if (c.chance(0.3) && layout.shape[2] > 0)
      layout = layout.slice(2, layout.shape[2] - 1, layout.shape[2], -1);
    if (c.chance(0.3) && layout.shape[0] > 1) layout = layout.slice(0, 1, layout.shape[0] - 1);
    Tensor to = scattered(layout.shape);
    assign_sparsely(to, view_of(source, layout));
    ASSERT_TRUE(have_equal_bytes(to, view_of(source, layout))) << seed;
  }
}

TEST(LazyZeros, ABroadcastValueMayBeNegativeZero) {
  for (const int64_t size : {3, 100'000}) {
    Tensor tensor = lazy_zeros(DType::Float32, {size});
    assign_everywhere(tensor, -0.0F);
    EXPECT_TRUE(std::signbit(floats_of(tensor)[size - 1]));
    assign_everywhere(tensor, 0);
    EXPECT_FALSE(std::signbit(floats_of(tensor)[size - 1]));
  }
}

TEST(LazyZeros, TakesAViewOfItself) {
  Tensor square = lazy_zeros(DType::Float32, {512, 512});
  floats_of(square)[511] = 1;
  assign_sparsely(square, by_address(square));
  assign_sparsely(square, {DType::Float32, square.data(), {512, 512}, {1, 512}});
  EXPECT_EQ(floats_of(square)[511], 0);
  EXPECT_EQ(floats_of(square)[511 * 512], 1);
}

TEST(LazyZeros, AFilesUntouchedPagesAreNotZeros) {
  const TemporaryFolder folder;
  constexpr int64_t kSize = 2 << 20;
  std::ofstream(folder / "file") << std::string(kSize, 'a');
  lazy_zeros(DType::UInt8, {kSize});  // The file may be mapped where this was.
  const Bytes file = Bytes::map_file(folder / "file");
  Tensor to = lazy_zeros(DType::UInt8, {kSize});
  assign_sparsely(to, file.as_tensor(DType::UInt8, {kSize}, {1}));
  EXPECT_EQ(bytes_of(to), std::string(kSize, 'a'));
}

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

TEST(LazyZeros, CountsTowardTheMemoryLimitAndChecksShapes) {
  const int64_t half = (memory_limit() / 2) + 1;
  {
    const Tensor first = lazy_zeros(DType::UInt8, {half});
    EXPECT_THAT(error_of([&] { lazy_zeros(DType::UInt8, {half}); }), HasSubstr("limit"));
  }
  Tensor second = lazy_zeros(DType::UInt8, {half});
  EXPECT_THAT(error_of([&] { assign_sparsely(second, lazy_zeros(DType::UInt8, {2})); }),
              HasSubstr("cannot assign uint8[2]"));
}

}  // namespace
}  // namespace taper::test
