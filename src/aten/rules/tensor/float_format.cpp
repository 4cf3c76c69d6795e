// Operators on how floats are stored: signs, exponents, neighbors, infinities and NaN.
//
// They compute in float64, where scaling by a power of two is exact on every engine.
#include <cmath>
#include <numbers>

#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/maths.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

/// The fields have the meanings that `std::numeric_limits` gives them.
struct FloatFormat {
  int digits;
  int min_exponent;
  int max_exponent;

  double largest() const { return std::ldexp(1 - std::ldexp(1, -digits), max_exponent); }
};

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {11, -13, 16};
    case DType::BFloat16: return {8, -125, 128};
    case DType::Float32: return {24, -125, 128};
    default: return {53, -1021, 1024};
  }
}

/// True for -0 too. Arithmetic cannot see the sign of a NaN, which counts as positive.
Value sign_bit(Value x) { return is_float(x.dtype()) ? (x < 0) | (1 / x < 0) : x < 0; }

Value copy_sign(Operand magnitude, Operand sign) {
  const DType dtype = float_type(result_type({magnitude, sign}));
  const Value x = magnitude.as(dtype);
  return select(differ(sign_bit(x), sign_bit(sign.as(dtype))), -x, x);
}

/// In two steps, since the power itself may be out of range.
Value times_power_of_two(Value x, Value exponent) {
  const Value half = trunc(exponent * 0.5);
  return x * pow(2, half) * pow(2, exponent - half);
}

/// The e with 2^(e - 1) <= |x| < 2^e, or 0 if there is none.
Value exponent_of(Value x) {
  // The rounded logarithm is right, or too low by one.
  const Value guess = round(log(abs(x)) / std::numbers::ln2);
  const Value exponent = guess + to_double(times_power_of_two(abs(x), -guess) >= 1);
  return select(is_finite(guess), exponent, 0);
}

Values split_exponent(Value x) {
  const Value exponent = exponent_of(to_double(x));
  return {cast(times_power_of_two(to_double(x), -exponent), x.dtype()),
          cast(exponent, DType::Int32)};
}

Value load_exponent(Value x, Value exponent) {
  const DType dtype = float_type(result_type({x, exponent}));
  if (is_float(exponent.dtype())) return cast(x, dtype) * pow(2, cast(exponent, dtype));
  constexpr double kLargestInTwoSteps = 2046;
  const Value limited = clamp(to_double(exponent), -kLargestInTwoSteps, kLargestInTwoSteps);
  return cast(times_power_of_two(to_double(x), limited), dtype);
}

Value next_after(Value start, Value target) {
  const DType dtype = result_type({start, target});
  const FloatFormat format = format_of(dtype);
  const Value from = to_double(cast(start, dtype));
  const Value to = to_double(cast(target, dtype));
  const Value shrinks = select(from > 0, to < from, (from < 0) & (to > from));

  const Value size = abs(from);
  Value exponent = exponent_of(size);
  // Floats lie twice as close below a power of two as above it.
  exponent = exponent - to_double(shrinks & equal(size, pow(2, exponent - 1)));
  exponent =
      select(equal(size, 0) | (exponent < format.min_exponent), format.min_exponent, exponent);
  const Value spacing = pow(2, exponent - format.digits);
  const Value next =
      select(is_infinite(size), format.largest(), select(shrinks, size - spacing, size + spacing));
  const Value moved = copy_sign(next, select(equal(from, 0), to, from));
  return cast(select(is_nan(to) | equal(from, to), to, moved), dtype);
}

Value nan_to_number(Value x, optional<Operand> nan, optional<Operand> above,
                    optional<Operand> below) {
  if (!is_float(x.dtype())) return x;
  const auto given_or = [&](const optional<Operand>& given, double otherwise) {
    return given ? given->as(x.dtype()) : scalar(x, otherwise);
  };
  const double largest = format_of(x.dtype()).largest();
  const Value limit = select(x > 0, given_or(above, largest), given_or(below, -largest));
  return select(is_nan(x), given_or(nan, 0), select(is_infinite(x), limit, x));
}

}  // namespace

void add_float_format_rules(Rules& rules) {
  rules.add("isnan", is_nan);
  rules.add("isinf", is_infinite);
  rules.add("isfinite", is_finite);
  rules.add("isposinf", [](Value x) { return equal(to_float(x), kInfinity); });
  rules.add("isneginf", [](Value x) { return equal(to_float(x), -kInfinity); });
  rules.add("isreal", [](Value x) { return full(to_bool(x), x.shape(), 1); });
  rules.add("nan_to_num", nan_to_number);

  rules.add("signbit", sign_bit);
  rules.add("copysign.Tensor copysign.Scalar", copy_sign);
  rules.add("frexp.Tensor", split_exponent);
  rules.add("ldexp.Tensor", load_exponent);
  rules.add("nextafter", next_after);
}

}  // namespace taper::aten::tensor
