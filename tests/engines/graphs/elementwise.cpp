#include <cmath>

#include "engines/graphs/graphs.h"

namespace taper::test {
namespace {

using prim::Binary;
using prim::Unary;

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

}  // namespace

std::vector<float> sample_points() {
  std::vector<float> points = {NAN, INFINITY, -INFINITY, 1e30F, -1e30F, 1e4F, -1e4F};
  for (int k = -90 * 512; k <= 90 * 512; ++k) points.push_back(static_cast<float>(k) / 512);
  for (int k = 1; k < 100; ++k) points.push_back(std::ldexp(k % 2 == 0 ? 1.3F : -1.3F, -k));
  return points;
}

Values random_elementwise_chain(Case& c) {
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
}

Values special_values(Case& c) {
  const std::vector<double> specials = {NAN, kInfinity, -kInfinity, 0, -0.0, 1,
                                        -1,  0.5,       -2.5,       3, 7.25};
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
}

}  // namespace taper::test
