#include <array>
#include <cmath>
#include <numeric>

#include "base/memory.h"
#include "support/support.h"

namespace taper::test {
namespace {

/// The position of each element, in logical order, by the definition of strides.
Dims positions(const Layout& layout) {
  Dims all = {layout.offset};
  for (int64_t axis = 0; axis < layout.rank(); ++axis) {
    Dims longer;
    for (const int64_t outer : all) {
      for (int64_t k = 0; k < layout.shape[axis]; ++k)
        longer.push_back(outer + (k * layout.strides[axis]));
    }
    all = longer;
  }
  return all;
}

Layout random_view(Case& c, const Dims& shape) {
  Layout layout = Layout::contiguous(shape).permute(c.random_order(std::ssize(shape)));
  const int64_t axis = c.between(0, layout.rank() - 1);
  if (c.chance(0.3)) return layout.slice(axis, layout.shape[axis] - 1, layout.shape[axis], -1);
  return c.chance() ? layout.slice(axis, 0, (layout.shape[axis] + 1) / 2, 2) : layout;
}

TEST(Layout, ReshapeKeepsEveryPosition) {
  int views = 0;
  for (uint32_t seed = 0; seed < 500; ++seed) {
    Case c(seed);
    const Layout layout = random_view(c, {c.between(1, 4), c.between(1, 4), c.between(1, 6)});
    Dims shape = {layout.element_count()};
    for (const int64_t factor : {c.between(1, 4), c.between(1, 3)}) {
      if (shape[0] % factor != 0) continue;
      shape[0] /= factor;
      shape.insert(shape.begin() + 1, factor);
    }
    if (const auto view = layout.reshape(shape)) {
      ASSERT_EQ(positions(*view), positions(layout)) << seed;
      ++views;
    }
  }
  EXPECT_GT(views, 100);
}

TEST(Layout, ReshapeSplitsAxesOfATransposeButCannotMergeThem) {
  const Layout transposed = Layout::contiguous({6, 4}).permute({1, 0});
  EXPECT_THAT(transposed.reshape({4, 2, 3}).value().strides, ElementsAre(1, 12, 4));
  EXPECT_FALSE(transposed.reshape({24}));
}

TEST(Tensor, CopiesAnyStridedView) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    Case c(seed);
    const DType dtype =
        c.one_of({DType::Int8, DType::Int16, DType::Float32, DType::Float32, DType::Int64});
    const Tensor source =
        c.random_tensor({c.between(1, 5), c.between(1, 150), c.between(1, 70)}, dtype);
    const Layout layout = random_view(c, source.shape());
    const std::vector<double> values = widen<double>(source);
    std::vector<double> expected;
    for (const int64_t position : positions(layout)) expected.push_back(values[position]);
    ASSERT_EQ(widen<double>(Tensor::copy_of(view_of(source, layout))), expected) << seed;
  }
}

TEST(Tensor, ViewChecksWhatItIsGiven) {
  const std::vector<float> six(6);
  EXPECT_EQ(describe(TensorView(six, {2, 3})), "float32[2, 3]");
  EXPECT_THAT(error_of([&] { TensorView(six, {2, 4}); }),
              HasSubstr("needs 8 elements, but 6 were given"));
  EXPECT_THAT(error_of([&] { TensorView(six, {-2, -3}); }), HasSubstr("negative"));
  EXPECT_THAT(error_of([&] { TensorView(six, {6}).values<int64_t>(); }),
              HasSubstr("as contiguous int64"));
  EXPECT_THAT(error_of([] { Tensor(DType::Float32, {INT64_MAX, 2}); }), HasSubstr("overflows"));
}

TEST(Elements, NarrowAsPyTorchDoes) {
  const auto through = [](DType dtype, const std::vector<double>& values) {
    return widen<double>(narrow(values, dtype, {std::ssize(values)}));
  };
  EXPECT_THAT(through(DType::UInt8, {-1, 256, 3.9}), ElementsAre(255, 0, 3));
  EXPECT_THAT(through(DType::Int8, {-3.9, 130}), ElementsAre(-3, -126));
  EXPECT_THAT(through(DType::Bool, {0, 0.1, NAN}), ElementsAre(0, 1, 1));
  EXPECT_THAT(through(DType::Float16, {2049, 2051, 1e6, 0x1p-24}),
              ElementsAre(2048, 2052, INFINITY, 0x1p-24));
  EXPECT_THAT(through(DType::BFloat16, {257, 259}), ElementsAre(256, 260));
}

TEST(Elements, EveryHalfHasItsValueAndTiesGoToEven) {
  // The last is infinity, to which numbers round as if it were 2^16.
  std::vector<uint16_t> bits(0x7C01);
  std::iota(bits.begin(), bits.end(), 0);
  const auto value_of = [](int half) {
    return half < 0x400 ? std::ldexp(half, -24)
                        : std::ldexp(0x400 + (half % 0x400), (half >> 10) - 25);
  };
  std::vector<float> decoded(bits.size());
  load_elements<float>(DType::Float16, bits.data(), 0, 1, decoded);
  for (int half = 0; half < 0x7C00; ++half) {
    ASSERT_EQ(decoded[half], value_of(half));
    const auto tie = static_cast<float>((value_of(half) + value_of(half + 1)) / 2);
    const std::array near = {std::nextafter(tie, 0.0F), tie, -std::nextafter(tie, 1e6F)};
    std::array<uint16_t, 3> rounded{};
    store_elements<float>(near, DType::Float16, rounded.data(), 0);
    ASSERT_EQ(rounded[0], half);
    ASSERT_EQ(rounded[1], half + (half % 2));
    ASSERT_EQ(rounded[2], 0x8001 + half);
  }
  EXPECT_EQ(decoded.back(), INFINITY);
}

TEST(Bytes, TensorsStayInsideAndAreAligned) {
  const std::shared_ptr<std::byte> memory = allocate(17);
  std::fill_n(memory.get(), 17, std::byte{1});
  const Bytes bytes = Bytes({memory.get(), 17}, memory).slice(1, 16);
  const Tensor tensor = bytes.as_tensor(DType::Int32, {2, 2}, {2, 1});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 4, 0);
  EXPECT_EQ(tensor.values<int32_t>()[3], 0x01010101);
  EXPECT_THAT(error_of([&] { bytes.as_tensor(DType::Int32, {2, 2}, {2, 1}, 1); }),
              HasSubstr("truncated"));
  EXPECT_THAT(error_of([&] { bytes.as_tensor(DType::Int32, {2}, {-1}); }), HasSubstr("strides"));
  EXPECT_THAT(error_of([&] { bytes.slice(8, UINT64_MAX); }), HasSubstr("truncated"));
}

}  // namespace
}  // namespace taper::test
