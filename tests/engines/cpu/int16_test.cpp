// `Precision::Float16`, at which the CPU engine multiplies factors as int16.
#include <cmath>

#include "base/elements.h"
#include "engines/cpu/harness.h"
#include "engines/cpu/machine.h"

namespace taper::test {
namespace {

using ::testing::Contains;

/// Rounding both factors to float16 gives errors of 3e-4 times a sum's deviation. The largest error
/// is some five times that, and a result after a clamp may have a range of 1.
constexpr double kInt16Tolerance = 2e-3;

/// Other processors use int16 only for a single tile of rows.
bool has_quick_int16() { return cpu::detect_machine(1).int16_speed > 1; }

std::set<std::string> check_rounded(int count, const std::function<Values(Case&)>& build) {
  return check_random_graphs(count, kInt16Tolerance, build, Precision::Float16);
}

/// Calls `check` with x times w, as each instruction set's int16 kernel gives it.
void with_int16_product(const Tensor& x, const Tensor& w,
                        const std::function<void(const std::vector<float>&)>& check) {
  Case c;
  const Graph graph = c.builder.finish({matmul(c.input(x), c.builder.constant(w))});
  for_each_target([&] {
    std::set<std::string> kernels;
    check(widen<float>(run_on_cpu(graph, c.inputs, 1, kernels, Precision::Float16)[0]));
    EXPECT_THAT(kernels, Contains("int16"));
  });
}

Tensor filled(const Dims& shape, double value) {
  return floats(shape, std::vector<double>(product(shape), value));
}

TEST(Int16Factors, MatMul) {
  EXPECT_THAT(check_rounded(80, random_matmul), Contains("int16"));
  check_rounded(30, random_batched_matmul);
}

TEST(Int16Factors, Convolution) {
  EXPECT_EQ(check_rounded(80, random_convolution).contains("int16"), has_quick_int16());
  check_rounded(30, random_pointwise_convolution);
  check_rounded(40, random_inverted_block);
  check_rounded(20, random_transposed_convolution);
}

TEST(Int16Factors, GroupedAndStridedPointwiseConvolution) {
  EXPECT_THAT(check_rounded(24,
                            [](Case& c) -> Values {
                              const prim::Window window{.stride = c.between(1, 3)};
                              const int64_t groups = c.between(1, 3);
                              const int64_t side = c.one_of({2, 19});
                              const Value image = c.strided_input(
                                  {c.between(1, 2), groups * c.between(40, 70), side, side});
                              return {with_random_epilogue(
                                  c, convolution_layer(c, image, {{window, window}, groups},
                                                       groups * c.between(90, 130)))};
                            }),
              Contains("int16"));
}

TEST(Int16Factors, Winograd) {
  const auto kernels = check_rounded(6, [](Case& c) -> Values {
    const prim::Window window{.size = 3, .pad_before = 1, .pad_after = 1};
    // Patches that are partly empty are convolved directly.
    const Value image =
        pad(c.input({1, c.one_of({50, 131}), c.between(12, 24), c.between(18, 24)}), 2, 6, 0);
    return {convolution_layer(c, image, {{window, window}, 1}, c.between(60, 70))};
  });
  EXPECT_EQ(kernels.contains("int16"), has_quick_int16());
}

TEST(Int16Factors, ALongSumIsSplitAmongThreads) {
  check_rounded(11, [](Case& c) -> Values {
    const int64_t k = c.between(9000, 12000);
    return {with_random_epilogue(
        c, matmul(c.input({c.between(1, 6), k}), factor(c, {k, 80}, k, true)) + c.weight({80}))};
  });
}

TEST(Int16Factors, AttentionIgnoresWhatItsMaskHides) {
  const auto kernels = check_rounded(5, [](Case& c) -> Values {
    const int64_t queries = c.between(97, 140);
    const int64_t keys = c.between(3, c.one_of({40, 200}));
    const int64_t head_dim = c.between(48, 70);
    const Value key = with_rank(iota(c.builder, keys), 4);
    const Value is_padding = integer(c.builder, c.between(0, keys)) < key;
    const Value is_future = along_axis(iota(c.builder, queries), 2, 4) < key;
    const Value q = c.strided_input({1, 12, queries, head_dim});
    const auto with_junk = [&](int64_t length) {
      const Value x = c.strided_input({1, 4, keys, length});
      return select(transpose(is_padding, 2, 3), x * 1e6, x);
    };
    const Value mask = select(is_padding | is_future, scalar(q, -INFINITY), scalar(q, 0));
    return {c.builder.add(prim::Attention{1 / std::sqrt(head_dim), false},
                          {q, with_junk(head_dim), with_junk(c.between(1, 70)), mask})};
  });
  EXPECT_EQ(kernels.contains("int16"), has_quick_int16());
}

TEST(Int16Factors, AnInfiniteValueReachesOnlyItsColumn) {
  check_rounded(1, [](Case& c) -> Values {
    std::vector<double> values = widen<double>(c.random_tensor({1, 4, 20, 64}));
    values[70] = INFINITY;
    const Value q = c.input({1, 4, 100, 64});
    return {c.builder.add(prim::Attention{0.125, false},
                          {q, c.input({1, 4, 20, 64}), c.input(floats({1, 4, 20, 64}, values)),
                           full(q, {1, 1, 1, 1}, 0)})};
  });
}

TEST(Int16Factors, AMatrixThatSelectsStaysExact) {
  check_random_graphs(
      1, 0,
      [](Case& c) -> Values {
        std::vector<double> picks(size_t{64} * 200);
        for (size_t column = 0; column < 200; ++column) picks[(column % 64 * 200) + column] = 1;
        return {matmul(c.input({5, 64}), c.builder.constant(floats({64, 200}, picks)))};
      },
      Precision::Float16);
}

TEST(Int16Factors, CheapActivationsKeepTheirLimits) {
  for (const auto kind : {prim::Unary::Silu, prim::Unary::GeluTanh}) {
    Case c;
    const std::vector<float> points = sample_points();
    const Value x = c.input(floats({std::ssize(points), 1}, {points.begin(), points.end()}));
    const Graph graph =
        c.builder.finish({unary(kind, matmul(x, c.builder.constant(filled({1, 2}, 1))))});
    const std::vector<float> expected = widen<float>(run_reference(graph, c.inputs)[0]);
    for_each_target([&] {
      std::set<std::string> kernels;
      const std::vector<float> got =
          widen<float>(run_on_cpu(graph, c.inputs, 1, kernels, Precision::Float16)[0]);
      for (size_t k = 0; k < got.size(); ++k) {
        const float slack =
            std::isfinite(expected[k]) ? (2e-4F * std::abs(expected[k])) + 1e-12F : 0;
        ASSERT_THAT(got[k], ::testing::NanSensitiveFloatNear(expected[k], slack)) << points[k / 2];
      }
    });
  }
}

TEST(Int16Factors, ParallelFactorsDoNotOverflow) {
  for (const int64_t k : {64, 1023, 1024, 5000}) {
    with_int16_product(filled({2, k}, 3), filled({k, 256}, -0.5), [&](const std::vector<float>& y) {
      const float sum = -1.5F * static_cast<float>(k);
      EXPECT_THAT(y, ::testing::Each(::testing::FloatNear(sum, -1e-3F * sum)));
    });
  }
}

TEST(Int16Factors, LargeInputsWithSmallWeightsDrownNoOthers) {
  EXPECT_THAT(
      check_rounded(3,
                    [](Case& c) -> Values {
                      std::vector<double> units(100);
                      for (double& unit : units) unit = std::pow(10.0, c.between(-4, 6));
                      const Value unit = c.builder.constant(floats({1, 100}, units));
                      return {matmul(c.input({5, 100}) * unit,
                                     factor(c, {100, 200}, 100, true) / transpose(unit, 0, 1))};
                    }),
      Contains("int16"));
}

TEST(Int16Factors, EachRowKeepsItsZerosScaleAndSpecialValues) {
  constexpr int64_t kLength = 70;
  constexpr int64_t kColumns = 200;
  std::vector<double> x;
  for (const double value : {0.0, 1e-12, 1e30, 1.0, 1.0, 1.0}) x.insert(x.end(), kLength, value);
  x[(3 * kLength) + 69] = NAN;
  x[(4 * kLength) + 5] = x[(5 * kLength) + 5] = -INFINITY;
  x[(5 * kLength) + 40] = INFINITY;
  with_int16_product(floats({6, kLength}, x), filled({kLength, kColumns}, 2),
                     [](const std::vector<float>& y) {
                       EXPECT_EQ(y[0], 0);
                       EXPECT_NEAR(y[kColumns] / 140e-12, 1, 1e-3);
                       EXPECT_NEAR(y[2 * kColumns] / 140e30, 1, 1e-3);
                       EXPECT_TRUE(std::isnan(y[3 * kColumns]));
                       EXPECT_EQ(y[4 * kColumns], -INFINITY);
                       EXPECT_TRUE(std::isnan(y[5 * kColumns]));
                     });
}

TEST(Int16Factors, WeightsThatAreNotFiniteStayFloats) {
  EXPECT_THAT(
      check_rounded(2,
                    [](Case& c) -> Values {
                      std::vector<double> w = widen<double>(c.random_tensor({64, 200}));
                      w[77] = c.chance() ? NAN : INFINITY;
                      return {matmul(c.input({5, 64}), c.builder.constant(floats({64, 200}, w)))};
                    }),
      ElementsAre("matmul"));
}

}  // namespace
}  // namespace taper::test
