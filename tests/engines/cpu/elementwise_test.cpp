#include <cmath>

#include "engines/cpu/harness.h"
#include "engines/cpu/kernels/kernels.h"
#include "graph/scalar_math.h"

namespace taper::test {
namespace {

using prim::Binary;
using prim::Unary;
using Values = std::vector<Value>;

/// Every 1/512 from -90 to 90, small powers of two, and the special values.
std::vector<float> sample_points() {
  std::vector<float> points = {NAN, INFINITY, -INFINITY, 1e30F, -1e30F, 1e4F, -1e4F};
  for (int k = -90 * 512; k <= 90 * 512; ++k) points.push_back(static_cast<float>(k) / 512);
  for (int k = 1; k < 100; ++k) points.push_back(std::ldexp(k % 2 == 0 ? 1.3F : -1.3F, -k));
  return points;
}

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

TEST(CpuEngine, EveryFloatFunctionOnSpecialValues) {
  const std::vector<double> specials = {NAN, kInfinity, -kInfinity, 0, -0.0, 1,
                                        -1,  0.5,       -2.5,       3, 7.25};
  check_random_graphs(1, 1e-6, [&](Case& c) {
    const Value x = c.input(floats({std::ssize(specials), 1}, specials));
    const Value y = c.input(floats({std::ssize(specials)}, specials));
    Values results = {clamp(x, -1, 2), cast(x, DType::Bool)};
    for (int kind = 0; kind <= Unary::HardSwish; ++kind) {
      if (kind != Unary::Not) results.push_back(unary(static_cast<Unary::Kind>(kind), x));
    }
    for (int kind = 0; kind <= Binary::LessEqual; ++kind) {
      if (kind < Binary::And || kind > Binary::ShiftRight)
        results.push_back(binary(static_cast<Binary::Kind>(kind), x, y));
    }
    return results;
  });
}

/// Operations whose float results are exact or rounded once, so that the engines agree bit for bit.
Value random_step(Case& c, Value a, Value b) {
  b = cast(b, a.dtype());
  const int64_t choice = c.between(0, 5);
  if (choice == 0)
    return cast(a, c.one_of({DType::Float32, DType::Float16, DType::Int64, DType::Int32,
                             DType::UInt8, DType::Bool}));
  if (choice == 1)
    return binary(c.one_of({Binary::Equal, Binary::NotEqual, Binary::Less, Binary::LessEqual,
                            Binary::Min, Binary::Max}),
                  a, b);
  if (choice == 2) return select(cast(b, DType::Bool), a, b);
  if (!is_float(a.dtype()) && (choice == 3 || a.dtype() == DType::Bool))
    return ~binary(c.one_of({Binary::And, Binary::Or, Binary::Xor}), a, b);
  if (choice == 3)
    return clamp(unary(c.one_of({Unary::Neg, Unary::Abs, Unary::Floor, Unary::Round}), a), -2, 5);
  return binary(c.one_of({Binary::Add, Binary::Sub, Binary::Mul}), a, b);
}

TEST(CpuEngine, ElementwiseChains) {
  check_random_graphs(250, 0, [](Case& c) -> Values {
    Dims shape(c.between(0, 4));
    for (int64_t& size : shape) size = c.between(1, 6);
    if (!shape.empty())
      shape[c.between(0, std::ssize(shape) - 1)] = c.between(1, c.one_of({40, 1500}));
    Values values;
    for (int k = 0; k < 4; ++k) {
      Dims own = shape;
      for (int64_t& size : own) size = k > 0 && c.chance(0.4) ? 1 : size;
      values.push_back(c.strided_input(
          own, c.one_of({DType::Float32, DType::Float32, DType::Int64, DType::Bool})));
    }
    const auto any = [&] { return values[c.between(0, std::ssize(values) - 1)]; };
    for (int64_t steps = c.between(1, 18); steps > 0; --steps)
      values.push_back(random_step(c, c.chance(0.8) ? values.back() : any(), any()));
    return {values.back(), any()};
  });
}

}  // namespace
}  // namespace taper::test
