#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

using prim::Window;
using ::testing::Contains;

/// Sums have a variance of about 1, and a few hundred roundings of 6e-8 each stay below this.
constexpr double kSumTolerance = 1e-5;
/// Winograd's transforms multiply the rounding error by about five.
constexpr double kWinogradTolerance = 5e-5;

TEST(CpuEngine, MatMul) { check_random_graphs(120, kSumTolerance, random_product); }

TEST(CpuEngine, BatchedMatMulBroadcasts) {
  check_random_graphs(60, kSumTolerance, random_batched_product);
}

TEST(CpuEngine, DirectConvolution) {
  const auto kernels = check_random_graphs(150, kSumTolerance, random_convolution);
  EXPECT_THAT(kernels, Contains("convolution"));
}

TEST(CpuEngine, PointwiseConvolution) {
  check_random_graphs(40, kSumTolerance, random_pointwise_convolution);
}

TEST(CpuEngine, DepthwiseConvolution) {
  const auto kernels = check_random_graphs(100, kSumTolerance, random_depthwise_convolution);
  EXPECT_THAT(kernels, Contains("depthwise"));
}

TEST(CpuEngine, AVeryLongFilterReadsAPaddedCopy) {
  const auto kernels = check_random_graphs(1, kSumTolerance, [](Case& c) -> Values {
    const prim::Convolution op{{{.size = 600, .pad_before = 599}}, 2};
    return {c.builder.add(
        op, {c.input({1, 2, 700}), factor(c, {2, 1, 600}, 600, true), c.weight({2})})};
  });
  EXPECT_THAT(kernels, ElementsAre("copy", "depthwise"));
}

TEST(CpuEngine, WinogradConvolution) {
  const auto kernels = check_random_graphs(30, kWinogradTolerance, [](Case& c) -> Values {
    const auto window = [&] {
      return Window{.size = 3, .pad_before = c.between(0, 2), .pad_after = c.between(0, 2)};
    };
    const int64_t inputs = c.between(20, 50);
    const int64_t outputs = c.between(20, 70);
    const Value image =
        c.strided_input({c.between(1, 2), inputs, c.between(12, 42), c.between(12, 42)});
    const Values operands = {image, factor(c, {outputs, inputs, 3, 3}, 9 * inputs, true),
                             c.weight({outputs})};
    return {with_random_epilogue(
        c, c.builder.add(prim::Convolution{{window(), window()}, 1}, operands))};
  });
  EXPECT_THAT(kernels, Contains("winograd"));
}

TEST(CpuEngine, TransposedConvolution) {
  check_random_graphs(80, kSumTolerance, random_transposed_convolution);
}

TEST(CpuEngine, Attention) { check_random_graphs(70, kSumTolerance, random_attention); }

TEST(CpuEngine, ResidualsAndActivationsLeaveNoKernelOfTheirOwn) {
  const auto kernels = check_random_graphs(1, kSumTolerance, [](Case& c) -> Values {
    const Value x = c.input({1, 5, 8});
    const Value hidden =
        unary(prim::Unary::Gelu,
              reshape(matmul(flatten(x, 0, 1), c.weight({8, 20})) + c.weight({20}), {1, 5, 20}));
    return {clamp(reshape(matmul(flatten(hidden, 0, 1), c.weight({20, 8})), {1, 5, 8}) + x, 0,
                  kInfinity)};
  });
  EXPECT_THAT(kernels, ElementsAre("matmul"));
}

}  // namespace
}  // namespace taper::test
