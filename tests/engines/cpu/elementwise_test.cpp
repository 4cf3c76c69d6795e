#include <cmath>

#include "engines/cpu/harness.h"
#include "engines/cpu/kernels/kernels.h"
#include "graph/scalar_math.h"

namespace taper::test {
namespace {

using prim::Unary;

/// `allowed(x, exact)` is the largest error at x.
void expect_accuracy(Unary::Kind kind, const std::function<double(double, double)>& allowed) {
  const std::vector<float> points = sample_points();
  std::vector<double> exact(points.begin(), points.end());
  apply_unary<double>(kind, DType::Float64, exact.data(), exact);
  for_each_target([&] {
    std::vector<float> results(points.size());
    cpu::unary_floats(kind, points.data(), results);
    for (size_t k = 0; k < points.size(); ++k) {
      if (results[k] == static_cast<float>(exact[k]) ||
          (std::isnan(results[k]) && std::isnan(exact[k])))
        continue;
      ASSERT_LE(std::abs(results[k] - exact[k]), allowed(points[k], exact[k]))
          << to_string(kind) << " at " << points[k];
    }
  });
}

TEST(CpuMaths, StaysWithinTheStatedErrors) {
  // Results that are close to subnormal may be flushed to zero.
  const auto relative = [](double bound) {
    return [bound](double /*x*/, double exact) { return (bound * std::abs(exact)) + 1e-35; };
  };
  expect_accuracy(Unary::Exp, [](double /*x*/, double exact) { return (3e-7 * exact) + 0x1p-149; });
  for (const Unary::Kind kind : {Unary::Erf, Unary::Expm1, Unary::Log, Unary::Log1p})
    expect_accuracy(kind, relative(1e-6));
  for (const Unary::Kind kind : {Unary::Floor, Unary::Ceil, Unary::Round, Unary::Trunc})
    expect_accuracy(kind, relative(0));
  for (const Unary::Kind kind : {Unary::Sin, Unary::Cos})
    expect_accuracy(kind, [](double /*x*/, double /*exact*/) { return 3e-7; });
  for (const Unary::Kind kind : {Unary::Sigmoid, Unary::Silu, Unary::Tanh})
    expect_accuracy(kind, relative(5e-7));
  for (const Unary::Kind kind :
       {Unary::Gelu, Unary::GeluTanh, Unary::HardSwish, Unary::HardSigmoid}) {
    expect_accuracy(kind,
                    [](double x, double /*exact*/) { return 3e-7 * std::max(1.0, std::abs(x)); });
  }
}

TEST(CpuEngine, EveryFloatFunctionOnSpecialValues) { check_random_graphs(1, 1e-6, special_values); }

TEST(CpuEngine, ElementwiseChains) { check_random_graphs(250, 0, random_elementwise_chain); }

}  // namespace
}  // namespace taper::test
