#include "graph/quant_params.h"

#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::Not;

TEST(CpuQuantized, FloatsTimesNarrowWeights) {
  const auto kernels = check_random_graphs(200, kSumTolerance, random_weight_only_matmul);
  EXPECT_THAT(kernels, Contains("float"));
  EXPECT_THAT(kernels, Not(Contains("matmul")));
}

TEST(CpuQuantized, DynamicProduct) {
  EXPECT_THAT(check_random_graphs(150, kSumTolerance, random_dynamic_int8_matmul),
              IsSupersetOf({"int8", "fake_quantize", "quantize"}));
}

TEST(CpuQuantized, StaticProduct) {
  const auto kernels = check_random_graphs(150, kSumTolerance, random_int8_matmul);
  EXPECT_THAT(kernels, Contains("int8"));
  EXPECT_THAT(kernels, Not(Contains("float")));
}

TEST(CpuQuantized, Convolution) {
  EXPECT_THAT(check_random_graphs(250, kSumTolerance, random_int8_convolution),
              IsSupersetOf({"int8", "float"}));
}

TEST(CpuQuantized, PoolAndSum) {
  EXPECT_THAT(check_random_graphs(40, kSumTolerance, random_int8_pool_and_sum),
              IsSupersetOf({"int8", "max"}));
}

TEST(CpuQuantized, Conversions) { check_random_graphs(40, 0, random_conversions); }
TEST(CpuQuantized, Lookup) { check_random_graphs(40, 0, random_quantized_lookup); }

/// Neighbors that sum to more than 256 can overflow the 16 bits in which x86's quickest
/// instruction sums their products. Kernels treat a few such pairs and many differently.
TEST(CpuQuantized, LargeBytesDoNotSaturate) {
  for (const double share : {0.003, 0.03, 1.0}) {
    check_random_graphs(20, 0, [&](Case& c) -> Values {
      const Dims image = {1, 4 * c.between(1, 13), 5, 9};
      std::vector<double> bytes(product(image));
      std::ranges::generate(bytes, [&] { return c.chance(share) ? c.one_of({129, 255}) : 128; });
      const Dims filter = {c.between(1, 70), image[1], 3, 3};
      std::vector<double> integers(product(filter));
      std::ranges::generate(integers, [&] { return c.one_of({-128, 127}); });
      const Value x = c.input(narrow(bytes, DType::UInt8, image));
      const Value weight = c.builder.constant(narrow(integers, DType::Int8, filter));
      const prim::Window window{3, 1, 1, 1, 1};
      return {c.builder.add(
          prim::Convolution{{window, window}, 1},
          {dequantize(x, per_tensor_quant(x, {1, 0})),
           dequantize(weight, per_tensor_quant(weight, {1, 0})), c.weight({filter[0]}) * 0})};
    });
  }
}

TEST(CpuQuantized, ARowThatIsNotFiniteStaysSoAndSpoilsNoOther) {
  check_random_graphs(1, kSumTolerance, [](Case& c) -> Values {
    const Value x = c.input(floats({3, 4}, {1, NAN, 2, 3, 0, 0, 0, 0, -1, 4, 2, 0.5}));
    const Value weight = c.builder.constant(c.random_tensor({4, 3}, DType::Int8));
    const Value rounded = c.builder.add(prim::FakeQuantize{1, 255, 1e-30}, {x});
    return {matmul(rounded, dequantize(weight, per_tensor_quant(weight, {0.5, 0}))), rounded};
  });
}

}  // namespace
}  // namespace taper::test
