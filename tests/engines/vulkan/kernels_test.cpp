#include <cmath>
#include <numeric>

#include "engines/vulkan/harness.h"
#include "engines/vulkan/steps/steps.h"
#include "graph/quant_params.h"

namespace taper::test {
namespace {

using prim::Binary;
using prim::Unary;
using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::StartsWith;

/// Both operands of each multiplication are rounded to 11 bits.
constexpr double kHalfTolerance = 2e-3;

void as_huge_device(vulkan::Traits& traits) {
  traits.compute_units = 132;
  traits.is_software = false;
}

auto ran(const std::string& shader) { return Contains(EndsWith("(" + shader + ")")); }
auto ran_gemm_and_gemv() { return ::testing::AllOf(ran("gemm"), ran("gemv")); }

TEST(VulkanKernels, MatMul) {
  EXPECT_THAT(check_seeds_on_vulkan(9, kSumTolerance, random_matmul), ran_gemm_and_gemv());
}
TEST(VulkanKernels, BatchedMatMul) {
  check_seeds_on_vulkan(4, kSumTolerance, random_batched_matmul);
}
TEST(VulkanKernels, Convolution) {
  EXPECT_THAT(check_seeds_on_vulkan(9, kSumTolerance, random_convolution), ran("gemm"));
}
TEST(VulkanKernels, PointwiseConvolution) {
  check_seeds_on_vulkan(4, kSumTolerance, random_pointwise_convolution);
}
TEST(VulkanKernels, DepthwiseConvolution) {
  check_seeds_on_vulkan(8, kSumTolerance, random_depthwise_convolution);
}
TEST(VulkanKernels, TransposedConvolution) {
  check_seeds_on_vulkan(3, kSumTolerance, random_transposed_convolution);
}
TEST(VulkanKernels, QuantizedWeights) {
  EXPECT_THAT(check_seeds_on_vulkan(14, kSumTolerance, random_weight_only_matmul),
              ran_gemm_and_gemv());
}
TEST(VulkanKernels, UnevenNibbles) {
  check_on_vulkan(validated(), kSumTolerance, [](Case& c) -> Values {
    std::vector<int64_t> bytes(256);
    std::iota(bytes.begin(), bytes.end(), 0);
    const Value packed = c.builder.constant(narrow(bytes, DType::UInt8, {8, 32}));
    const Value levels = transpose(c.builder.add(prim::Unpack{4, true, true}, {packed}), 0, 1);
    const Value weight =
        dequantize(levels, {c.weight({2, 8}) / 300, per_tensor_quant(levels, {1, 0}).zero_point});
    return {matmul(c.input({1, 64}), weight), matmul(c.input({9, 64}), weight)};
  });
}
TEST(VulkanKernels, StaticallyQuantizedMatMul) {
  check_seeds_on_vulkan(3, kSumTolerance, random_int8_matmul);
}
TEST(VulkanKernels, Conversions) { check_seeds_on_vulkan(3, 0, random_conversions); }
TEST(VulkanKernels, QuantizedLookup) { check_seeds_on_vulkan(6, 0, random_quantized_lookup); }
TEST(VulkanKernels, Attention) { check_seeds_on_vulkan(8, kSumTolerance, random_attention); }
TEST(VulkanKernels, Pool) { check_seeds_on_vulkan(10, kTolerance, random_pool); }
TEST(VulkanKernels, Resize) { check_seeds_on_vulkan(10, kTolerance, random_resize); }
TEST(VulkanKernels, Softmax) { check_seeds_on_vulkan(12, kTolerance, random_softmax); }
TEST(VulkanKernels, Norm) { check_seeds_on_vulkan(8, 5e-5, random_norm); }
TEST(VulkanKernels, NormsOfFlatData) { check_on_vulkan(validated(), 1e-5, flat_norms); }
TEST(VulkanKernels, NormsFarFromZero) { check_on_vulkan(validated(), 1e-5, offset_norms); }
TEST(VulkanKernels, LongSums) { check_on_vulkan(validated(), 5e-5, long_sums); }
TEST(VulkanKernels, TheMeanOfEqualElementsIsOffByARoundingAtMost) {
  check_on_vulkan(validated(), 2e-7, [](Case& c) -> Values {
    return {mean(c.input(floats({200'003}, std::vector(200'003, 200.7))), {0})};
  });
}
TEST(VulkanKernels, Reduce) { check_seeds_on_vulkan(20, kSumTolerance, random_reduction); }
TEST(VulkanKernels, ArgReduceAndCumSum) {
  check_seeds_on_vulkan(8, kTolerance, random_arg_reduce_and_cumsum);
}
TEST(VulkanKernels, Movement) { check_seeds_on_vulkan(8, 0, random_movement); }
TEST(VulkanKernels, Indexing) { check_seeds_on_vulkan(16, kTolerance, random_indexing); }
TEST(VulkanKernels, ElementwiseChains) { check_seeds_on_vulkan(20, 0, random_elementwise_chain); }
TEST(VulkanKernels, SpecialValues) { check_on_vulkan(validated(), 1e-6, special_values); }

Values aligned_convolution(Case& c) {
  const prim::Window window{3, c.between(1, 2), 1, 1, 1};
  const int64_t groups = c.between(1, 2);
  const int64_t inputs = 4 * c.between(1, 12);
  const int64_t outputs = 4 * groups * c.between(1, 30);
  const Value x = c.strided_input({1, groups * inputs, c.between(2, 20), c.between(3, 20)});
  return {with_random_epilogue(c, convolution_layer(c, x, {{window, window}, groups}, outputs))};
}

TEST(VulkanKernels, ConvolutionInQuads) {
  EXPECT_THAT(check_seeds_on_vulkan(6, kSumTolerance, aligned_convolution), ran("gemm"));
}
TEST(VulkanKernels, HalfWeights) {
  check_seeds_on_vulkan(3, kHalfTolerance, aligned_convolution, Precision::Float16);
}

/// CTest runs this test on a driver that has cooperative matrices.
TEST(CooperativeMatrices, MultiplyAndConvolve) {
  ASSERT_TRUE(vulkan::list_gpus().at(0).matrix_unit.has_value());
  ASSERT_FALSE(vulkan::embedded_shader(vulkan::kCooperativeGemm).empty());
  for (const auto build : {aligned_convolution, random_matmul}) {
    EXPECT_THAT(check_seeds_on_vulkan(4, kHalfTolerance, build, Precision::Float16),
                ran("cooperative_gemm"));
  }

  // Only the matrix units round the left operand, and their sums have 32 bits.
  Case c;
  const Value left = c.input(floats({8, 64}, std::vector(512, 1 + 0x1p-12)));
  const Graph graph = c.builder.finish(
      {matmul(left, c.builder.constant(floats({64, 8}, std::vector(512, 2047.0))))});
  const auto engine = make_vulkan_engine(validated({}, Precision::Float16));
  EXPECT_THAT(run_on(*engine, graph, c.inputs).outputs[0].values<float>(),
              ::testing::Each(64 * 2047));
}

TEST(CooperativeMatrices, MultiplyQuantizedWeightsOfEachFormat) {
  for (const double largest : {7, 127}) {
    for (const int64_t groups : {1, 3}) {
      for (const double zero_point : {0, -2}) {
        const auto build = [&](Case& c) -> Values {
          std::vector<double> levels(96 * 40);
          for (double& level : levels) level = static_cast<double>(c.between(-largest, largest));
          const Value scales = abs(c.weight({groups, 40})) / (5 * largest);
          const Value weight = dequantize(c.builder.constant(narrow(levels, DType::Int8, {96, 40})),
                                          {scales, full(scales, scales.shape(), zero_point)});
          return {matmul(c.input({5, 96}), weight)};
        };
        EXPECT_THAT(check_on_vulkan(validated({}, Precision::Float16), kHalfTolerance, build),
                    ElementsAre(EndsWith("(cooperative_gemm)")));
      }
    }
  }
}

TEST(VulkanKernels, SmallProblemsAreSplitToFillAHugeDevice) {
  const Names names =
      check_on_vulkan(validated(as_huge_device), kSumTolerance, [](Case& c) -> Values {
        const Value q = c.input({1, 6, 1, 20});
        const Value hidden =
            select(c.input({1, 1, 1, 900}) < 0.0, scalar(q, -kInfinity), scalar(q, 0));
        return {
            with_random_epilogue(c, matmul(c.input({30, 2000}), factor(c, {2000, 37}, 2000, true))),
            c.builder.add(prim::Attention{0.2, true},
                          {q, c.input({1, 2, 900, 20}), c.input({1, 2, 900, 10}), hidden}),
            mean(move_axis(c.input({1, 70, 71, 16}), 3, 1), {2, 3}),
            reduce(prim::Reduce::Max, c.input({20001}, DType::Int64), {0})};
      });
  for (const std::string start : {"sum ", "join ", "part of mean", "part of max"})
    EXPECT_THAT(names, Contains(StartsWith(start)));
}

TEST(VulkanKernels, ALargeMatMulGetsTheLargestTile) {
  const auto build = [](Case& c) {
    return Values{matmul(c.input({250, 400}), factor(c, {400, 124}, 400, true))};
  };
  const Pretense as_tiny_device = [](vulkan::Traits& traits) { traits.compute_units = 1; };
  Case c;
  const Graph graph = c.builder.finish(build(c));
  const vulkan::Plan plan =
      vulkan::make_plan(graph, {.compute_units = 1, .maps_device_memory = true});
  EXPECT_EQ(plan.dispatches.at(0).kernel.choices.at("kQuadsEach"), 2);
  check_on_vulkan(validated(as_tiny_device), kSumTolerance, build);
}

TEST(VulkanKernels, MoreWorkgroupsThanOneAxisTakes) {
  check_on_vulkan(validated(), 0,
                  [](Case& c) -> Values { return {c.input({2900, 1}) + c.input({1, 2901})}; });
}

TEST(VulkanKernels, IntegerArithmeticWrapsAndRoundsAsOnTheCpu) {
  for (const DType dtype : {DType::Int64, DType::Int8}) {
    check_on_vulkan(validated(), 0, [&](Case& c) {
      const Value a =
          c.input(narrow<int64_t>({INT64_MIN, -128, -7, -1, 0, 1, 100, INT64_MAX}, dtype, {8, 1}));
      const Value b = c.input(narrow<int64_t>({-128, -3, -1, 1, 2, 7, 33, 64}, dtype, {8}));
      Values results = {abs(a) * b};
      for (const Binary::Kind kind : {Binary::FloorDiv, Binary::TruncDiv, Binary::Mod, Binary::Fmod,
                                      Binary::Pow, Binary::ShiftLeft, Binary::ShiftRight})
        results.push_back(binary(kind, a, b));
      return results;
    });
  }
}

TEST(VulkanKernels, SixteenBitFloatsRoundToEven) {
  check_on_vulkan(validated(), 0, [](Case& c) -> Values {
    const Value x = c.input(floats({9}, {2049, 2051, 65519, 65520, 1e-7, -3e-8, 257, 259, NAN}));
    return {cast(cast(x, DType::Float16), DType::Float32),
            cast(cast(x, DType::BFloat16), DType::Float32)};
  });
}

TEST(VulkanMath, StaysWithinTheStatedErrors) {
  std::vector<float> points = sample_points();
  for (int k = 0; k < 120; ++k) points.push_back(std::ldexp(1.37F, k));
  const auto engine = make_vulkan_engine(validated());
  for (int kind = Unary::Floor; kind <= Unary::HardSwish; ++kind) {
    Case c;
    const Value x = c.input(floats({std::ssize(points)}, {points.begin(), points.end()}));
    const Graph graph = c.builder.finish({unary(static_cast<Unary::Kind>(kind), x)});
    const std::vector<double> got = widen<double>(run_on(*engine, graph, c.inputs).outputs[0]);
    const std::vector<double> exact = widen<double>(run_reference(graph, c.inputs)[0]);
    for (size_t k = 0; k < points.size(); ++k) {
      if (got[k] == exact[k] || (std::isnan(got[k]) && std::isnan(exact[k]))) continue;
      // Vulkan's exp may be off by 2|x| units in the last place, and subnormals may be flushed.
      const bool grows =
          kind == Unary::Exp || kind == Unary::Expm1 || kind == Unary::Sinh || kind == Unary::Cosh;
      const double size = std::abs(points[k]);
      const double allowed =
          kind >= Unary::Sigmoid
              ? 5e-7 * std::max(1.0, size)
              : ((1e-6 + (grows ? 0x1p-22 * size : 0)) * std::abs(exact[k])) + 1e-35;
      if (std::abs(got[k] - exact[k]) <= allowed) continue;
      ADD_FAILURE() << graph[graph.outputs[0]].op.name() << " at " << points[k] << " is " << got[k]
                    << ", not " << exact[k];
      break;
    }
  }
}

}  // namespace
}  // namespace taper::test
