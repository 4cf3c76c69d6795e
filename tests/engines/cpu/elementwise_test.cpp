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
  for (const Unary::Kind kind :
       {Unary::Erf, Unary::Expm1, Unary::Log, Unary::Log1p, Unary::Tan, Unary::Asin, Unary::Acos,
        Unary::Atan, Unary::Sinh, Unary::Cosh, Unary::Asinh, Unary::Acosh, Unary::Atanh})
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

TEST(CpuMaths, BinaryFunctionsAgreeWithTheScalarCode) {
  using prim::Binary;
  const std::vector<float> a = sample_points();
  std::vector<float> b = a;
  std::ranges::shuffle(b, std::mt19937(0));
  for (size_t k = 0; k < b.size(); ++k) b[k] = k % 4096 < 2048 ? b[k] / 16 : std::round(b[k] / 16);
  for (const auto kind :
       {Binary::FloorDiv, Binary::Mod, Binary::Fmod, Binary::Pow, Binary::Atan2}) {
    std::vector<float> exact(a.size());
    ASSERT_TRUE(apply_binary<float>(kind, a.data(), b.data(), exact));
    const double allowed = kind == Binary::Atan2 ? 5e-7 : kind == Binary::Pow ? 2e-7 : 0;
    for_each_target([&] {
      std::vector<float> results(a.size());
      cpu::binary_floats(kind, a.data(), b.data(), results);
      for (size_t k = 0; k < a.size(); ++k) {
        if (results[k] == exact[k] || (std::isnan(results[k]) && std::isnan(exact[k]))) continue;
        ASSERT_LE(std::abs(results[k] - exact[k]), (allowed * std::abs(exact[k])) + 1e-44)
            << to_string(kind) << " of " << a[k] << " and " << b[k];
      }
    });
  }
}

TEST(CpuEngine, IntegerDivisionsAndShiftsAtAnyMagnitude) {
  using prim::Binary;
  check_random_graphs(12, 0, [](Case& c) {
    const Value small = c.input({300}, DType::Int64);
    const Value a = c.input({300}, DType::Int64) * c.one_of({1.0, 119304647.0, 1e15});
    const Value divisor = select(equal(small, 0), scalar(a, -1), small);
    Values results = {binary(Binary::ShiftLeft, a, small * 8),
                      binary(Binary::ShiftRight, a, small * 8), abs(a), -a};
    for (const auto kind : {Binary::FloorDiv, Binary::TruncDiv, Binary::Mod, Binary::Fmod})
      results.push_back(binary(kind, a, divisor));
    return results;
  });
}

TEST(CpuEngine, CastsAmongAllTypes) {
  constexpr std::array kTypes = {DType::Bool,    DType::UInt8,  DType::Int8,    DType::Int16,
                                 DType::Int32,   DType::Int64,  DType::Float16, DType::BFloat16,
                                 DType::Float32, DType::Float64};
  check_random_graphs(3, 0, [&](Case& c) {
    const Value x = c.input({70}) * c.one_of({3.0, 4e4, 1e10});
    Values results;
    for (const DType from : kTypes) {
      results.push_back(cast(select(x > 3, x, scalar(x, c.one_of<double>({NAN, -7.5}))), from));
      const Value stored = results.back();
      for (const DType to : kTypes) results.push_back(cast(stored, to));
    }
    return results;
  });
}

TEST(CpuEngine, EveryFloatFunctionOnSpecialValues) { check_random_graphs(1, 1e-6, special_values); }

TEST(CpuEngine, ElementwiseChains) { check_random_graphs(250, 0, random_elementwise_chain); }

}  // namespace
}  // namespace taper::test
