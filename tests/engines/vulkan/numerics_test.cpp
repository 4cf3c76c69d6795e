// The shaders at the edges of float arithmetic, and their faults.
#include <bit>
#include <cfloat>
#include <cmath>

#include "engines/vulkan/harness.h"
#include "engines/vulkan/steps/steps.h"

namespace taper::test {
namespace {

/// Compares each element by itself, since their sizes differ widely.
void expect_relative_errors(double tolerance, const std::function<Values(Case&)>& build) {
  Case c;
  const Graph graph = c.builder.finish(build(c));
  const Outcome outcome = run_on(*make_vulkan_engine(validated()), graph, c.inputs);
  const std::vector<Tensor> reference = run_reference(graph, c.inputs);
  for (size_t output = 0; output < reference.size(); ++output) {
    const std::vector<double> got = widen<double>(outcome.outputs[output]);
    const std::vector<double> exact = widen<double>(reference[output]);
    for (size_t k = 0; k < got.size(); ++k) {
      if (got[k] == exact[k] || (std::isnan(got[k]) && std::isnan(exact[k]))) continue;
      // Subnormal results may be flushed.
      const double allowed =
          std::abs(exact[k]) < FLT_MIN ? FLT_MIN : tolerance * std::abs(exact[k]);
      ASSERT_TRUE(std::isfinite(exact[k]) && std::abs(got[k] - exact[k]) <= allowed)
          << "element " << k << " of output " << output << " is " << got[k] << ", not " << exact[k];
    }
  }
}

TEST(VulkanInfinities, AreNotAmongTheBoundsOfAClamp) {
  const auto build = [](Case& c) -> Values {
    const Value x = c.input(floats({7}, {-kInfinity, -FLT_MAX, -1, 3, FLT_MAX, kInfinity, NAN}));
    return {clamp(x, 0, kInfinity), clamp(x, -kInfinity, 2), clamp(x, -1e300, 1e300)};
  };
  expect_relative_errors(0, build);
  Case c;
  const Graph graph = c.builder.finish(build(c));
  for (const vulkan::Dispatch& dispatch : vulkan::make_plan(graph, {}).dispatches) {
    for (const vulkan::ivec4& literal : dispatch.parameters.literals)
      EXPECT_TRUE(std::isfinite(std::bit_cast<float>(literal[0]))) << dispatch.info->name;
  }
}

TEST(VulkanInfinities, ActivationsSaturate) {
  using enum prim::Unary::Kind;
  expect_relative_errors(1e-6, [](Case& c) -> Values {
    const Value x = c.input(floats({8}, {-FLT_MAX, -1e20, -1e13, -200, 200, 1e13, 1e20, 1e38}));
    return {unary(Sigmoid, x), unary(Silu, x), unary(GeluTanh, x), unary(Tanh, x)};
  });
}

TEST(VulkanInfinities, ASoftmaxTellsHiddenElementsFromTheLowestFloat) {
  constexpr double kHidden = -kInfinity;
  const std::vector<double> rows = {1,        kHidden,   2,        // Masked,
                                    kHidden,  kHidden,   kHidden,  // fully masked,
                                    -FLT_MAX, -FLT_MAX,  kHidden,  // masked by the lowest float,
                                    -FLT_MAX, 0,         1,        //
                                    1,        kInfinity, kHidden,  // and without a result.
                                    kHidden,  NAN,       kHidden};
  expect_relative_errors(2e-6, [&](Case& c) -> Values {
    using enum prim::Softmax::Kind;
    const Value x = c.input(floats({6, 3}, rows));
    return {softmax(Plain, x, 1), softmax(Safe, x, 1), softmax(Log, x, 1)};
  });
}

TEST(VulkanInfinities, AMaxPoolKeepsThoseOfItsData) {
  expect_relative_errors(0, [](Case& c) -> Values {
    const Value x = c.input(floats({1, 1, 6}, {-kInfinity, -kInfinity, -FLT_MAX, -3, NAN, 1}));
    return {c.builder.add(prim::Pool{prim::Pool::Max, {{2, 1, 1, 1, 1}}, false}, {x})};
  });
}

TEST(VulkanMath, DividesAndTakesRootsOverTheWholeRange) {
  std::vector<double> sizes = {1e-35, 1e38, -3e38};
  for (int exponent = -126; exponent < 128; exponent += 3)
    sizes.push_back(std::ldexp(1.37 + (exponent / 400.0), exponent));
  const auto operands = [&](Case& c) {
    return std::pair(c.input(floats({std::ssize(sizes), 1}, sizes)),
                     c.input(floats({std::ssize(sizes)}, sizes)));
  };
  // Vulkan allows its own division 2.5 units in the last place, and a square root a little more.
  expect_relative_errors(4 * FLT_EPSILON, [&](Case& c) -> Values {
    const auto [a, b] = operands(c);
    return {a / b, unary(prim::Unary::Sqrt, b)};
  });
  expect_relative_errors(1e-6, [&](Case& c) -> Values {
    const auto [a, b] = operands(c);
    return {binary(prim::Binary::Atan2, a, b)};
  });
}

TEST(VulkanMath, WholeQuotientsAreExactAtEveryScale) {
  std::vector<double> dividends;
  std::vector<double> divisors;
  for (int exponent = -126; exponent <= 127; ++exponent) {
    for (const double divisor : {1.0, 41.0 / 32, 47.0 / 32, 1023.0 / 512}) {
      for (const double quotient : {1, 3, 7, 1000}) {
        if (std::ldexp(divisor * quotient, exponent) > FLT_MAX) continue;
        dividends.push_back(std::ldexp(divisor * quotient, exponent));
        divisors.push_back(std::ldexp(divisor, exponent));
      }
    }
  }
  expect_relative_errors(0, [&](Case& c) -> Values {
    const Dims shape = {std::ssize(divisors)};
    return {c.input(floats(shape, dividends)) / c.input(floats(shape, divisors))};
  });
}

/// CTest runs this test on a driver that has cooperative matrices.
TEST(CooperativeMatrices, RoundActivationsToNearest) {
  const std::vector<double> activations = {2049, 2051, 2049.5, -2049.5, 65519, 65520, -1e9, NAN};
  const std::vector<float> rounded = {2048, 2052, 2050, -2050, 65504, INFINITY, -INFINITY, NAN};
  std::vector<double> left(activations.size() * 64);
  for (size_t row = 0; row < activations.size(); ++row) left[row * 64] = activations[row];
  Case c;
  const Graph graph = c.builder.finish({matmul(
      c.input(floats({8, 64}, left)), c.builder.constant(floats({64, 1}, std::vector(64, 1.0))))});
  const Pretense may_truncate = [](vulkan::Traits& traits) { traits.converts_to_nearest = false; };
  for (const Pretense& pretend : {Pretense(), may_truncate}) {
    const Outcome outcome =
        run_on(*make_vulkan_engine(validated(pretend, Precision::Float16)), graph, c.inputs);
    EXPECT_THAT(outcome.dispatches, ElementsAre(HasSubstr("(cooperative_gemm)")));
    EXPECT_TRUE(all_close(outcome.outputs, {floats({8, 1}, {rounded.begin(), rounded.end()})}, 0));
  }
}

void expect_failure_as_on_the_cpu(const std::string& message,
                                  const std::function<Values(Case&)>& build) {
  Case c;
  const Graph graph = c.builder.finish(build(c));
  Session cpu(program_of(graph));
  EXPECT_THAT(error_of([&] { run(cpu, c.inputs); }), HasSubstr(message));
  const auto engine = make_vulkan_engine(validated());
  for (int round = 0; round < 5; ++round)
    EXPECT_THAT(error_of([&] { run_on(*engine, graph, c.inputs); }), HasSubstr(message));
}

/// Zeros, and from `start` on bad indices that differ in both words. The first is 1000.
Tensor bad_from(int64_t start, const Dims& shape) {
  std::vector<int64_t> indices(product(shape));
  for (int64_t k = start; k < std::ssize(indices); ++k)
    indices[k] = 1000 + ((k - start) * 0x100000001);
  return integers(shape, indices);
}

TEST(VulkanFaults, NameTheFirstOfManyBadIndices) {
  const std::string message = "index 1000 is out of range for a dimension of size 5";
  expect_failure_as_on_the_cpu(message, [](Case& c) -> Values {
    return {gather(c.input({3, 5, 7}), 1, {c.input(bad_from(1279, {4000}))})};
  });
  expect_failure_as_on_the_cpu(message, [](Case& c) -> Values {
    // What counts is the order of the elements, and not that of their addresses.
    const Value indices = c.input(integers({2, 2}, {0, 2000, 1000, 0}));
    return {gather(c.input({5}), 0, {transpose(indices, 0, 1)})};
  });
  expect_failure_as_on_the_cpu(message, [](Case& c) -> Values {
    return {c.builder.add(prim::Scatter{1, false, false}, {c.input({3, 5, 2}), c.input({3, 300, 2}),
                                                           c.input(bad_from(77, {300}))})};
  });
}

TEST(VulkanFaults, OfAnEarlierAxisComeFirst) {
  expect_failure_as_on_the_cpu("1000 is out of range for a dimension of size 5", [](Case& c) {
    return Values{
        gather(c.input({5, 6}), 0, {c.input(bad_from(700, {900})), c.input(bad_from(2, {900}))})};
  });
}

TEST(VulkanFaults, ADivisionByZeroComesBeforeTheCheckOfItsResult) {
  expect_failure_as_on_the_cpu("divided by zero", [](Case& c) -> Values {
    std::vector<int64_t> divisors(1000, 1);
    divisors[500] = 0;
    const Value x = c.input(integers({1000}, divisors));
    check(binary(prim::Binary::FloorDiv, x, x) < 0.0, "a quotient is not negative");
    return {x};
  });
}

}  // namespace
}  // namespace taper::test
