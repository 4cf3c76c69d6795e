#include <cmath>

#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

using prim::Window;
using ::testing::Contains;
using Values = std::vector<Value>;

/// Sums have a variance of about 1, and a few hundred roundings of 6e-8 each stay below this.
constexpr double kSumTolerance = 1e-5;
/// Winograd's transforms multiply the rounding error by about five.
constexpr double kWinogradTolerance = 5e-5;

/// Scaled so that a sum of `terms` products has a variance of 1.
Value factor(Case& c, const Dims& shape, int64_t terms, bool is_constant) {
  return (is_constant ? c.weight(shape) : c.strided_input(shape)) *
         (1 / std::sqrt(static_cast<double>(terms)));
}

Window random_window(Case& c, int64_t largest) {
  return {c.between(1, largest), c.between(1, 3), c.one_of({1, 1, 1, 2, 5}), c.between(0, 6),
          c.between(0, 6)};
}

Value random_convolution(Case& c, const std::vector<Window>& windows, int64_t groups,
                         int64_t inputs, int64_t outputs, int64_t extent) {
  Dims image = {c.one_of({1, 1, 2}), groups * inputs};
  Dims weight = {groups * outputs, inputs};
  for (const Window& window : windows) {
    image.push_back(
        std::max(c.between(1, extent), window.span() - window.pad_before - window.pad_after));
    weight.push_back(window.size);
  }
  const Values operands = {c.strided_input(image),
                           factor(c, weight, product(weight) / weight[0], c.chance(0.9)),
                           c.weight({weight[0]})};
  return with_random_epilogue(c, c.builder.add(prim::Convolution{windows, groups}, operands));
}

std::vector<Window> random_windows(Case& c, int64_t largest) {
  std::vector<Window> windows(c.one_of({1, 2, 2, 2, 3}));
  for (Window& window : windows) window = random_window(c, windows.size() == 3 ? 2 : largest);
  return windows;
}

TEST(CpuEngine, MatMul) {
  check_random_graphs(120, kSumTolerance, [](Case& c) -> Values {
    const int64_t rows = c.between(1, c.one_of({7, 40, 500}));
    const int64_t depth = c.between(1, rows > 40 ? 40 : c.one_of({5, 70, 1300}));
    const int64_t columns = c.between(1, c.one_of({9, 80, 300}));
    Value y =
        matmul(c.strided_input({rows, depth}), factor(c, {depth, columns}, depth, c.chance(0.7)));
    if (c.chance()) y = y + c.weight({columns});
    if (c.chance()) y = reshape(y, c.chance() ? Shape{1, rows, columns} : Shape{columns, rows});
    return {with_random_epilogue(c, y)};
  });
}

TEST(CpuEngine, BatchedMatMulBroadcasts) {
  check_random_graphs(60, kSumTolerance, [](Case& c) -> Values {
    const int64_t depth = c.between(1, 30);
    const Dims a = {c.one_of({1, 2}), c.one_of({1, 3}), c.between(1, 20), depth};
    const Dims b = {c.one_of({1, 2}), c.one_of({1, 3}), depth, c.between(1, 70)};
    return {with_random_epilogue(c, matmul(c.strided_input(a), factor(c, b, depth, c.chance())))};
  });
}

TEST(CpuEngine, DirectConvolution) {
  const auto kernels = check_random_graphs(150, kSumTolerance, [](Case& c) -> Values {
    const std::vector<Window> windows = random_windows(c, 4);
    const int64_t most = windows.size() == 3 ? 9 : c.one_of({4, 20, 70});
    return {random_convolution(c, windows, c.one_of({1, 1, 2, 3}), c.between(1, most),
                               c.between(1, most), windows.size() == 3 ? 5 : 10)};
  });
  EXPECT_THAT(kernels, Contains("convolution"));
}

TEST(CpuEngine, PointwiseConvolution) {
  check_random_graphs(40, kSumTolerance, [](Case& c) -> Values {
    const Window window{.stride = c.between(1, 2)};
    return {random_convolution(c, {window, window}, 1, c.between(1, c.one_of({30, 700})),
                               c.between(1, 150), 20)};
  });
}

TEST(CpuEngine, DepthwiseConvolution) {
  const auto kernels = check_random_graphs(100, kSumTolerance, [](Case& c) -> Values {
    const std::vector<Window> windows = random_windows(c, 7);
    return {random_convolution(c, windows, c.between(2, 70), 1, c.one_of({1, 1, 1, 2}),
                               windows.size() == 3 ? 5 : 24)};
  });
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
  check_random_graphs(80, kSumTolerance, [](Case& c) -> Values {
    const int64_t groups = c.between(1, 3);
    Dims image = {c.between(1, 2), groups * c.between(1, 6)};
    Dims weight = {image[1], c.between(1, 6)};
    std::vector<Window> windows(c.between(1, 3));
    for (Window& window : windows) {
      window = {c.between(1, 4), c.between(1, 3), c.between(1, 2), c.between(0, 1),
                c.between(-2, 1)};
      image.push_back(c.between(3, 6));
      weight.push_back(window.size);
    }
    const Values operands = {c.strided_input(image), factor(c, weight, weight[0], true),
                             c.weight({groups * weight[1]})};
    return {c.builder.add(prim::TransposedConvolution{windows, groups}, operands)};
  });
}

TEST(CpuEngine, Attention) {
  check_random_graphs(70, kSumTolerance, [](Case& c) -> Values {
    const int64_t batch = c.between(1, 2);
    const int64_t key_heads = c.between(1, 2);
    const int64_t heads = key_heads * c.between(1, 3);
    const int64_t queries = c.between(1, c.one_of({3, 110}));
    const int64_t keys = c.between(1, c.one_of({3, 90, 1200}));
    const int64_t depth = c.between(1, 40);
    const Value q = c.strided_input({batch, heads, queries, depth});
    const Value k = c.strided_input({batch, key_heads, keys, depth});
    const Value v = c.strided_input({batch, key_heads, keys, c.between(1, 80)});
    Value mask = full(q, {1, 1, 1, 1}, 0);
    if (c.chance(0.7)) {
      // The thresholds hide some keys, most of them, or all.
      const Value bias =
          c.strided_input({c.one_of<int64_t>({1, batch}), c.one_of<int64_t>({1, heads}),
                           c.one_of<int64_t>({1, queries}), c.one_of<int64_t>({1, keys, keys})});
      mask = select(bias < c.one_of({0.0, 2.5, 9.0}),
                    scalar(q, c.one_of({-kInfinity, -kInfinity, -3.4e38})), bias);
    }
    return {c.builder.add(prim::Attention{1 / std::sqrt(static_cast<double>(depth)), c.chance()},
                          {q, k, v, mask})};
  });
}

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
