#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

using prim::Window;
using ::testing::Contains;

/// Winograd's transforms multiply the rounding error by about five.
constexpr double kWinogradTolerance = 5e-5;

TEST(CpuEngine, MatMul) { check_random_graphs(120, kSumTolerance, random_matmul); }

TEST(CpuEngine, FewOutputsOnManyThreadsAreSplitAlongK) {
  for (int seed = 0; seed < 6; ++seed) {
    Case c(seed);
    const prim::Window window{.size = 3, .pad_before = 1, .pad_after = 1};
    const int64_t k = c.between(30000, 36000);
    const int64_t columns = c.between(12, 20);
    const Value sums =
        seed % 2 == 0
            ? matmul(c.input({c.between(1, 9), k}), factor(c, {k, columns}, k, c.chance())) +
                  c.weight({1, columns})
            : convolution_layer(c, c.input({1, k / 3, 2}), {{window}, 1}, columns);
    const Graph graph = c.builder.finish({with_random_epilogue(c, sums)});
    const std::vector<Tensor> expected = run_reference(graph, c.inputs);
    for (const int threads : {16, 64}) {
      Session session(program_of(graph), {.threads = threads});
      for_each_target([&] {
        std::set<std::string> kernels;
        EXPECT_TRUE(
            all_close(run_on_cpu(graph, c.inputs, threads, kernels), expected, kSumTolerance));
      });
      EXPECT_THAT(session.profile(std::vector<TensorView>(c.inputs.begin(), c.inputs.end())),
                  Contains(::testing::Field(&Session::KernelTime::kernel, HasSubstr("K split"))));
    }
  }
}

TEST(CpuEngine, BatchedMatMulBroadcasts) {
  check_random_graphs(60, kSumTolerance, random_batched_matmul);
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

TEST(CpuEngine, SmallGroups) {
  EXPECT_THAT(check_random_graphs(60, kSumTolerance, random_small_groups), Contains("grouped"));
}

TEST(CpuEngine, AConvolutionFeedsTheFilterAfterIt) {
  EXPECT_THAT(check_random_graphs(80, kSumTolerance, random_inverted_block), Contains("fused"));
}

TEST(CpuEngine, AnEmptyBatchFeedsNothing) {
  const auto kernels = check_random_graphs(1, kSumTolerance, [](Case& c) -> Values {
    const Value wide =
        c.builder.add(prim::Convolution{{{}, {}}, 1},
                      {c.input({0, 8, 9, 9}), c.weight({16, 8, 1, 1}), c.weight({16})});
    return {c.builder.add(prim::Convolution{{{.size = 3}, {.size = 3}}, 16},
                          {wide, c.weight({16, 1, 3, 3}), c.weight({16})})};
  });
  EXPECT_THAT(kernels, ::testing::IsEmpty());
}

TEST(CpuEngine, ConcatenationsThatShareTheirParts) {
  check_random_graphs(200, kWinogradTolerance, random_concatenations);
}

TEST(CpuEngine, ADenseBlockCopiesNothing) {
  const auto kernels = check_random_graphs(1, kSumTolerance, [](Case& c) -> Values {
    const auto layer = [&](Value x) { return convolution_layer(c, x, {{{}, {}}, 1}, 5); };
    Values features = {layer(move_axis(c.input({1, 4, 4, 6}), 3, 1))};
    for (int k = 0; k < 4; ++k) features.push_back(layer(concat(features, 1)));
    return {move_axis(concat(features, 1), 1, 3)};
  });
  EXPECT_THAT(kernels, ElementsAre("convolution"));
}

TEST(CpuEngine, MatmulsOfDoublesAndIntegers) {
  check_random_graphs(60, 1e-12, [](Case& c) -> Values {
    const DType stored = c.one_of({DType::Float64, DType::Int8, DType::Int32, DType::Int64});
    const int64_t k = c.between(1, 70);
    const auto operand = [&](const Dims& shape) {
      const Value x = c.strided_input(shape, stored);
      return stored == DType::Int8 ? cast(x, DType::Int32) : x * 123456789;
    };
    const Value product = matmul(operand({c.one_of({1, 3}), c.between(1, 20), k}),
                                 operand({c.one_of({1, 3}), k, c.between(1, 40)}));
    return {product + product};
  });
}

TEST(CpuEngine, AVeryLongFilterReadsAPaddedCopy) {
  const auto kernels = check_random_graphs(1, kSumTolerance, [](Case& c) -> Values {
    const prim::Convolution op{{{.size = 600, .pad_before = 599}}, 2};
    return {c.builder.add(
        op, {c.input({1, 2, 700}), factor(c, {2, 1, 600}, 600, true), c.weight({2})})};
  });
  EXPECT_THAT(kernels, ElementsAre("copy", "stencil"));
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
    return {
        with_random_epilogue(c, convolution_layer(c, image, {{window(), window()}, 1}, outputs))};
  });
  EXPECT_THAT(kernels, Contains("winograd"));
}

TEST(CpuEngine, WinogradEndsInALeakyRelu) {
  const auto kernels = check_random_graphs(8, kWinogradTolerance, [](Case& c) -> Values {
    const Window window{.size = 3, .pad_before = 1, .pad_after = 1};
    const int64_t outputs = c.between(48, 70);
    // Patches that are partly empty are convolved directly.
    const Value image = pad(c.input({1, 48, c.between(30, 42), c.between(30, 42)}), 2, 6, 0);
    const Value x = convolution_layer(c, image, {{window, window}, 1}, outputs);
    return {select(x > 0, x, x * c.weight({1, c.chance() ? outputs : 1, 1, 1}))};
  });
  EXPECT_THAT(kernels, Contains("winograd"));
  EXPECT_THAT(kernels, ::testing::Not(Contains("less")));
  EXPECT_THAT(kernels, ::testing::Not(Contains("mul")));
}

TEST(CpuEngine, TransposedConvolution) {
  check_random_graphs(80, kSumTolerance, random_transposed_convolution);
}

TEST(CpuEngine, Attention) { check_random_graphs(70, kSumTolerance, random_attention); }

TEST(CpuEngine, QueriesKeysAndValuesComeFromOneMatMul) {
  const auto build = [](Case& c) -> Values {
    const int64_t length = c.between(3, 20);
    const Value x = c.input({2 * length, 24});
    const auto project = [&](int64_t heads) {
      Value y = reshape(matmul(x, factor(c, {24, heads * 8}, 24, true)), {2, length, heads * 8});
      if (c.chance()) y = y + c.weight({heads * 8});
      return transpose(reshape(y, {2, length, heads, 8}), 1, 2);
    };
    return {c.builder.add(prim::Attention{0.3, false},
                          {project(4), project(2), project(2), full(x, {1, 1, 1, 1}, 0)})};
  };
  check_random_graphs(8, kSumTolerance, build);
  Case c;
  Session session(program_of(c.builder.finish(build(c))));
  EXPECT_THAT(
      session.profile(std::vector<TensorView>(c.inputs.begin(), c.inputs.end())),
      Contains(::testing::Field(&Session::KernelTime::kernel, HasSubstr("matmul"))).Times(1));
}

TEST(CpuEngine, QueriesMayBeOneNumber) {
  check_random_graphs(1, kSumTolerance, [](Case& c) -> Values {
    const Value q = expand(c.input(Dims{}) + 1, {1, 2, 3, 4});
    return {
        c.builder.add(prim::Attention{0.5, false},
                      {q, c.input({1, 2, 5, 4}), c.input({1, 2, 5, 4}), full(q, {1, 1, 1, 1}, 0)})};
  });
}

TEST(CpuEngine, AttentionUnderCausalAndPaddingMasks) {
  check_random_graphs(40, kSumTolerance, [](Case& c) -> Values {
    const int64_t length = c.between(3, c.one_of({40, 330}));
    const auto operand = [&] { return c.strided_input({1, 2, length, 8}); };
    const Value key = with_rank(iota(c.builder, length), 4);
    const auto position = [&] { return integer(c.builder, c.between(0, length)); };
    Value hidden = c.chance() ? transpose(key, 2, 3) < key : position() < key;
    // Padding on the left leaves the first queries with no key at all.
    if (c.chance()) hidden = hidden | (key < position());
    const Value q = operand();
    const Value mask = select(hidden, scalar(q, c.chance() ? -kInfinity : -3.4e38), scalar(q, 0));
    return {c.builder.add(prim::Attention{0.35, c.chance()}, {q, operand(), operand(), mask})};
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
