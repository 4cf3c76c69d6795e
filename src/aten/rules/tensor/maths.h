// Elementwise notation for the rules, beyond that of graph/ops.h.
#pragma once

#include <limits>

#include "aten/argument.h"
#include "base/elements.h"

namespace taper::aten::tensor {

using MaybeDType = std::optional<DType>;

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

inline Value to_float(Value x) { return cast(x, float_type(x.dtype())); }
inline Value to_double(Value x) { return cast(x, DType::Float64); }
inline Value to_int64(Value x) { return cast(x, DType::Int64); }
inline Value to_bool(Value x) { return cast(x, DType::Bool); }
/// Sums and products of integers and bools are int64, unless a dtype is given.
inline Value to_accumulator(Value x, MaybeDType dtype = {}) {
  return cast(x, dtype.value_or(is_float(x.dtype()) ? x.dtype() : DType::Int64));
}

inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value operator<=(Value a, double b) { return a <= scalar(a, b); }
inline Value operator>=(Value a, double b) { return scalar(a, b) <= a; }
inline Value differ(Value a, Value b) { return binary(prim::Binary::NotEqual, a, b); }
inline Value select(Value condition, double a, Value b) {
  return select(condition, scalar(b, a), b);
}
inline Value select(Value condition, Value a, double b) {
  return select(condition, a, scalar(a, b));
}

// These two take bools as well.
inline Value plus(Value a, Value b) { return a.dtype() == DType::Bool ? a | b : a + b; }
inline Value times(Value a, Value b) { return a.dtype() == DType::Bool ? a & b : a * b; }

inline Value floor_half(Value x) { return floor_divide(x, scalar(x, 2)); }
inline Value pow(Value base, Value exponent) { return binary(prim::Binary::Pow, base, exponent); }
inline Value pow(Value base, double exponent) { return pow(base, scalar(base, exponent)); }
inline Value pow(double base, Value exponent) { return pow(scalar(exponent, base), exponent); }

inline Value round(Value x) { return unary(prim::Unary::Round, x); }
inline Value trunc(Value x) { return unary(prim::Unary::Trunc, x); }
inline Value tan(Value x) { return unary(prim::Unary::Tan, x); }
inline Value erf(Value x) { return unary(prim::Unary::Erf, x); }

inline Value is_infinite(Value x) { return equal(abs(to_float(x)), kInfinity); }
inline Value is_finite(Value x) { return abs(to_float(x)) < kInfinity; }

/// Exact at both ends.
inline Value lerp(Value from, Value to, Value weight) {
  const Value span = to - from;
  return select(abs(weight) < 0.5, from + (weight * span), to - ((1 - weight) * span));
}

/// |a - b|, except that equal infinities are no distance apart.
inline Value distance(Value a, Value b) { return select(equal(a, b), 0, abs(a - b)); }
inline Value log_add_exp(Value a, Value b) { return maximum(a, b) + log1p(exp(-distance(a, b))); }

/// exp(-|x|) I0(x), where I0 is the modified Bessel function.
Value scaled_bessel_i0(Value x);

}  // namespace taper::aten::tensor
