#include <cmath>
#include <fstream>

#include "base/lazy_caches.h"
#include "base/memory.h"
#include "base/os/pages.h"

namespace taper::test {
namespace {

/// A system that cannot tell which pages were touched has them all read.
void expect_resident_pages(const Tensor& tensor, int64_t count) {
  const std::vector<bool> pages = os::touched_pages(std::as_bytes(std::span(bytes_of(tensor))));
  if (pages.empty()) return;
  EXPECT_EQ(std::ranges::count(pages, true), count);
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
  expect_resident_pages(snapshot, 2);
  expect_resident_pages(cache, 3);  // Cleared in place.
  EXPECT_EQ(bytes_of(cache).find_first_not_of('\0'), std::string_view::npos);
}

TEST(LazyZeros, ZerosOfAnOrdinaryTensorCommitNothing) {
  std::vector<float> values(kCacheFloats);
  values[0] = 1;
  for (const Dims& strides : {contiguous_strides(cache_shape()), Dims{1, 4, 2048}}) {
    Tensor cache = empty_cache();
    assign_sparsely(cache, {DType::Float32, values.data(), cache_shape(), strides});
    expect_resident_pages(cache, 1);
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
