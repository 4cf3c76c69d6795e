// Layers whose channels or columns cannot fill a vector, and copies among layouts.
#include <cmath>

#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

/// Windows, and the sizes of an image with long rows.
std::vector<prim::Window> random_windows(Case& c, Dims& image, bool dilates) {
  std::vector<prim::Window> windows(c.between(1, 3));
  for (prim::Window& window : windows) {
    const bool is_last = &window == &windows.back();
    const int64_t size = c.between(1, windows.size() == 1 ? 150 : 4);
    const int64_t padding = c.between(0, size / 2);
    window = {size, c.one_of({1, 1, 2, 5}), dilates ? c.between(1, 3) : 1, padding, padding};
    image.push_back(window.span() +
                    (is_last ? window.stride * c.between(1, windows.size() == 1 ? 3000 : 150)
                             : c.between(0, 9)));
  }
  return windows;
}

TEST(CpuEngine, PlanarConvolution) {
  const auto kernels = check_random_graphs(50, kSumTolerance, [](Case& c) -> Values {
    const int64_t groups = c.one_of({1, 1, 2, 9});
    Dims image = {c.between(1, 2), groups * (groups > 2 ? 1 : c.between(1, 2))};
    const prim::Convolution op{random_windows(c, image, true), groups};
    const Value x = c.chance() ? c.input(image) : c.strided_input(image);
    return {with_random_epilogue(
        c, convolution_layer(c, x, op, groups > 1 ? groups : c.between(1, 7)))};
  });
  EXPECT_THAT(kernels, ::testing::Contains("stencil"));
}

TEST(CpuEngine, PlanarPoolsAndTheirIndices) {
  const auto kernels = check_random_graphs(80, kTolerance, [](Case& c) -> Values {
    const auto kind =
        c.one_of({prim::Pool::Max, prim::Pool::ArgMax, prim::Pool::Mean, prim::Pool::PaddedMean});
    Dims image = {1, c.between(1, 3)};
    const prim::Pool op{kind, random_windows(c, image, kind <= prim::Pool::ArgMax), c.chance()};
    Value x = floor(c.input(image) * 2);
    if (kind <= prim::Pool::ArgMax)
      x = select(x > 2, scalar(x, c.one_of<double>({NAN, 1})),
                 select(x < 0, scalar(x, -kInfinity), x));
    return {c.builder.add(op, {x})};
  });
  EXPECT_THAT(kernels, ::testing::Contains("planar"));
}

TEST(CpuEngine, SmallAndThinProductsAreNotPacked) {
  const auto kernels = check_random_graphs(100, kSumTolerance, [](Case& c) -> Values {
    const bool is_batched = c.chance();
    const int64_t batch = is_batched ? c.between(2, 300) : 1;
    const int64_t k = c.between(1, is_batched ? 20 : 2500);
    const bool is_tall = !is_batched && c.chance();
    const int64_t rows = c.between(1, is_batched ? 10 : is_tall ? 90 : 4);
    const int64_t columns = c.between(1, is_batched ? 20 : is_tall ? 4 : 200);
    const Value b = c.strided_input({c.chance() ? batch : 1, k, columns}) / std::sqrt(k);
    const Value sums = matmul(c.strided_input({batch, rows, k}), b);
    return {with_random_epilogue(c, c.chance() ? sums + c.weight({1, 1, columns}) : sums)};
  });
  EXPECT_THAT(kernels, ::testing::Contains("unpacked"));
}

TEST(CpuEngine, CopiesOfEveryWidthAndStride) {
  check_random_graphs(200, 0, [](Case& c) -> Values {
    const auto side = [&] { return c.between(1, c.one_of({4, 20, 150})); };
    const DType dtype = c.one_of({DType::UInt8, DType::Int16, DType::Float32, DType::Int64});
    const Value x = c.strided_input({c.between(1, 2), side(), side()}, dtype);
    const int64_t step = c.between(2, 5);
    return {transpose(x, 1, 2), flip(x, 2), slice(x, 2, 0, ceil_div(x.size(2), step), step),
            expand(slice(x, 2, 0, 1), {x.size(0), x.size(1), side()}), cast(x, DType::Float32) + 1};
  });
}

}  // namespace
}  // namespace taper::test
