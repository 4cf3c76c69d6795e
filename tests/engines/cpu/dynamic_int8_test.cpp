// Quantized weights times activations that the CPU engine rounds on the fly.
#include <cmath>

#include "base/elements.h"
#include "engines/cpu/harness.h"
#include "engines/cpu/machine.h"
#include "graph/quant_params.h"

namespace taper::test {
namespace {

/// Rounding to 8 bits gives errors of up to 1.5% of a sum's deviation, and the largest is some five
/// times that. 16 bits run the same code, and hold it to float16's accuracy.
double tolerance_of(int64_t bits) { return bits == 8 ? 8e-2 : 2e-3; }

bool has_quick_int8() { return cpu::detect_machine(1).int8_sums != cpu::Int8Sums::None; }

void check_at_each_width(int count, const std::function<Values(Case&)>& build) {
  for (const int64_t bits : {8, 16}) {
    SCOPED_TRACE(bits);
    const auto kernels =
        check_random_graphs(count, tolerance_of(bits), build, Precision::Float32, bits);
    EXPECT_EQ(kernels.contains("dynamic"), has_quick_int8());
  }
}

/// With a scale of 1.
Value weight_of(Case& c, const Dims& shape, const std::vector<double>& integers) {
  const Value stored = c.builder.constant(narrow(integers, DType::Int8, shape));
  return dequantize(stored, per_tensor_quant(stored, {1, 0}));
}

TEST(DynamicInt8, MatMul) { check_at_each_width(60, random_weight_only_matmul); }

TEST(DynamicInt8, Convolution) { check_at_each_width(40, random_weight_only_convolution); }

TEST(DynamicInt8, AQuantizedFilterMayGoThroughWinograd) {
  const auto kernels = check_random_graphs(
      2, tolerance_of(16),
      [](Case& c) -> Values {
        const prim::Window window{.size = 3, .pad_before = 1, .pad_after = 1};
        std::vector<double> integers(size_t{40} * 48 * 9);
        for (double& each : integers) each = static_cast<double>(c.between(-20, 20));
        return {c.builder.add(
            prim::Convolution{{window, window}, 1},
            {c.input({1, 48, 24, 24}), weight_of(c, {40, 48, 3, 3}, integers), c.weight({40})})};
      },
      Precision::Float32, 16);
  EXPECT_TRUE(kernels.contains("winograd") || kernels.contains("int16"));
  EXPECT_FALSE(kernels.contains("dynamic"));
}

TEST(DynamicInt8, ActivationsStayExactUnlessTheProgramAllowsLess) {
  EXPECT_FALSE(check_random_graphs(15, 1e-5, random_weight_only_convolution).contains("dynamic"));
}

TEST(DynamicInt8, ALongSumIsSplitAmongThreads) {
  check_at_each_width(11, [](Case& c) -> Values {
    const int64_t k = c.between(15000, 18000);
    std::vector<double> integers(k * 20);
    for (double& each : integers) each = static_cast<double>(c.between(-128, 127));
    return {matmul(c.input({c.between(1, 6), k}), weight_of(c, {k, 20}, integers)) +
            c.weight({20})};
  });
}

// The largest sums come from inputs that are parallel to the weights, and the largest pairs of
// products from two inputs that have all of a group's energy.
TEST(DynamicInt8, TheLargestSumsDoNotOverflow) {
  for (const int64_t live : {1, 2, 4, 16, 128}) {
    for (const double weight : {127, -128, 60}) {
      std::vector<double> x(size_t{2} * 128);
      std::fill_n(x.begin(), live, 3);
      std::fill_n(x.begin() + 128, live, -3);
      const std::vector<double> integers(size_t{128} * 3, weight);
      const auto as_matmul = [&](Case& c) -> Values {
        return {matmul(c.input(floats({2, 128}, x)), weight_of(c, {128, 3}, integers))};
      };
      const auto as_filter = [&](Case& c) -> Values {
        return {c.builder.add(
            prim::Convolution{{prim::Window{}}, 1},
            {c.input(floats({2, 128, 1}, x)), weight_of(c, {3, 128, 1}, integers), c.weight({3})})};
      };
      // Equal inputs all round the same way, to at least 15 steps or in a filter 12.
      check_random_graphs(1, 0.5 / 15, as_matmul, Precision::Float32, 8);
      check_random_graphs(1, 0.5 / 12, as_filter, Precision::Float32, 8);
    }
  }
}

TEST(DynamicInt8, EachRowKeepsItsZerosItsScaleAndItsNaN) {
  constexpr int64_t kLength = 70;
  std::vector<double> x;
  for (const double value : {0.0, 1e-12, 1e30, 1.0, 1.0}) x.insert(x.end(), kLength, value);
  x[(3 * kLength) + 69] = NAN;
  x[(4 * kLength) + 2] = -INFINITY;
  Case c;
  const Graph graph = c.builder.finish({matmul(
      c.input(floats({5, kLength}, x)), weight_of(c, {kLength, 1}, std::vector(kLength, 20.0)))});
  for (const int64_t bits : {8, 16}) {
    for_each_target([&] {
      std::set<std::string> kernels;
      const std::vector<float> y =
          widen<float>(run_on_cpu(graph, c.inputs, 1, kernels, Precision::Float32, bits)[0]);
      EXPECT_EQ(y[0], 0);
      EXPECT_NEAR(y[1] / 1400e-12, 1, 0.03);
      EXPECT_NEAR(y[2] / 1400e30, 1, 0.03);
      EXPECT_TRUE(std::isnan(y[3]));
      EXPECT_FALSE(std::isfinite(y[4]));
    });
  }
}

}  // namespace
}  // namespace taper::test
