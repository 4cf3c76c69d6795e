// Arithmetic, comparison and logic.
#include <cmath>
#include <numbers>

#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "graph/control.h"

namespace taper::aten::tensor {
namespace {

using prim::Binary;
using prim::Unary;
using std::optional;

template <Unary::Kind kKind>
Value rounding(Value x) {
  return is_float(x.dtype()) ? unary(kKind, x) : x;
}

Value round_to_decimals(Value x, int64_t decimals) {
  if (decimals == 0) return rounding<Unary::Round>(x);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale;
}

template <Binary::Kind kKind>
Value promoted(Operand a, Operand b) {
  const DType dtype = result_type({a, b});
  return binary(kKind, a.as(dtype), b.as(dtype));
}

template <Binary::Kind kKind>
Value swapped(Operand a, Operand b) {
  return promoted<kKind>(b, a);
}

template <Binary::Kind kKind>
Value logical(Operand a, Operand b) {
  return binary(kKind, a.as(DType::Bool), b.as(DType::Bool));
}

template <Binary::Kind kKind>
Value ignoring_nan(Value a, Value b) {
  const DType dtype = result_type({a, b});
  a = cast(a, dtype);
  b = cast(b, dtype);
  return select(is_nan(a), b, select(is_nan(b), a, binary(kKind, a, b)));
}

Value multiply(Operand a, Operand b) {
  const DType dtype = result_type({a, b});
  return times(a.as(dtype), b.as(dtype));
}

Value scaled(Value x, Operand factor) {
  return splat_value(factor.value) == 1 ? x : times(x, factor.as(x.dtype()));
}

Value add(Operand a, Operand b, Operand alpha) {
  const DType dtype = result_type({a, b});
  return plus(a.as(dtype), scaled(b.as(dtype), alpha));
}

Value subtract(Operand a, Operand b, Operand alpha) {
  const DType dtype = result_type({a, b});
  return a.as(dtype) - scaled(b.as(dtype), alpha);
}

Value divide(Operand a, Operand b) {
  const DType dtype = float_type(result_type({a, b}));
  return a.as(dtype) / b.as(dtype);
}

Value divide_rounding(Operand a, Operand b, const optional<std::string>& mode) {
  if (!mode) return divide(a, b);
  require(*mode == "floor" || *mode == "trunc", "the rounding mode '{}' is unknown", *mode);
  return *mode == "floor" ? promoted<Binary::FloorDiv>(a, b) : promoted<Binary::TruncDiv>(a, b);
}

/// x + factor * (a op b), all in the type that the three tensors share.
template <Value (*kOperation)(Operand, Operand)>
Value add_combined(Value x, Value a, Value b, Operand factor) {
  const DType dtype = result_type({x, a, b});
  return add(cast(x, dtype), kOperation(cast(a, dtype), cast(b, dtype)), factor);
}

/// PyTorch takes the same short cuts, and for the roots they differ from `pow` at minus infinity.
Value power(Operand base, Operand exponent) {
  const Value x = base.as(result_type({base, exponent}));
  const optional<double> n = exponent.is_number ? splat_value(exponent.value) : std::nullopt;
  if (n == 1) return x;
  if (n == 2) return x * x;
  if (n == 3) return x * x * x;
  if (n == 0.5) return sqrt(x);
  if (n == -0.5) return rsqrt(x);
  return promoted<Binary::Pow>(base, exponent);
}

/// Euclid's algorithm, which goes on until every pair is done.
Value greatest_common_divisor(Value a, Value b) {
  const DType dtype = result_type({a, b});
  const auto pending = [](const Values& pair) {
    return Iteration{any(to_bool(ravel(pair[1])), {0}), pair};
  };
  const Values start = broadcast({cast(a, dtype), cast(b, dtype)});
  return abs(loop(pending(start), [&](const Values& pair) {
    const Value done = equal(pair[1], 0);
    const Value rest = binary(Binary::Fmod, pair[0], select(done, 1, pair[1]));
    return pending({select(done, pair[0], pair[1]), rest});
  })[0]);
}

Value least_common_multiple(Value a, Value b) {
  const Value divisor = greatest_common_divisor(a, b);
  const DType dtype = divisor.dtype();
  return abs(floor_divide(cast(a, dtype), select(equal(divisor, 0), 1, divisor)) * cast(b, dtype));
}

Value clamp_between(Value x, optional<Operand> low, optional<Operand> high) {
  x = cast(x, result_type({x, low.value_or(x), high.value_or(x)}));
  const auto bound = [](optional<Operand> given, double absent) -> optional<double> {
    if (!given) return absent;
    return given->is_number ? splat_value(given->value) : std::nullopt;
  };
  const optional<double> lowest = bound(low, -kInfinity);
  const optional<double> highest = bound(high, kInfinity);
  if (is_float(x.dtype()) && lowest && highest && *lowest <= *highest)
    return clamp(x, *lowest, *highest);
  // A bound may lie beyond the range of a small integer type.
  Value wide = is_integer(x.dtype()) ? to_int64(x) : x;
  if (low) wide = maximum(wide, low->as(wide.dtype()));
  if (high) wide = minimum(wide, high->as(wide.dtype()));
  return cast(wide, x.dtype());
}

Value is_close(Value a, Value b, Operand relative, Operand absolute, bool equal_nan) {
  const Value error = abs(to_float(a) - to_float(b));
  const Value allowed = absolute.as(error.dtype()) + abs(relative.as(error.dtype()) * to_float(b));
  const Value close = equal(a, b) | (is_finite(error) & (error <= allowed));
  return equal_nan ? close | (is_nan(a) & is_nan(b)) : close;
}

Value are_equal(Value a, Value b) {
  if (a.shape() == b.shape()) return all(ravel(promoted<Binary::Equal>(a, b)), {0});
  if (std::ranges::equal(a.shape(), b.shape(), std::not_fn(never_equal)))
    unsupported("it compares tensors whose shapes may or may not be equal");
  return scalar(to_bool(a), 0);
}

Value where(Value condition, Operand a, Operand b) {
  const DType dtype = result_type({a, b});
  return select(to_bool(condition), a.as(dtype), b.as(dtype));
}

void add_sign_and_rounding_rules(Rules& rules) {
  rules.add("neg negative", [](Value x) { return -x; });
  rules.add("abs absolute", [](Value x) { return abs(x); });
  rules.add("sign sgn", [](Value x) {
    const DType dtype = is_float(x.dtype()) ? x.dtype() : DType::Int64;
    return cast(cast(x > 0, dtype) - cast(x < 0, dtype), x.dtype());
  });
  rules.add("angle", [](Value x) {
    x = to_float(x);
    return select(x < 0, std::numbers::pi, select(is_nan(x), x, 0));
  });
  rules.add("heaviside", [](Value x, Value at_zero) {
    return select(equal(x, 0), at_zero, cast(x > 0, x.dtype()));
  });
  rules.add("floor", rounding<Unary::Floor>);
  rules.add("ceil", rounding<Unary::Ceil>);
  rules.add("trunc fix", rounding<Unary::Trunc>);
  rules.add("round", rounding<Unary::Round>);
  rules.add("round.decimals special_round", round_to_decimals);
  rules.add("frac", [](Value x) { return x - trunc(x); });
}

void add_arithmetic_rules(Rules& rules) {
  rules.add("add.Tensor add.Scalar", add);
  rules.add("sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar", subtract);
  rules.add("rsub.Tensor rsub.Scalar",
            [](Operand a, Operand b, Operand alpha) { return subtract(b, a, alpha); });
  rules.add("mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar", multiply);
  rules.add("div.Tensor div.Scalar divide.Tensor divide.Scalar", divide);
  rules.add("true_divide.Tensor true_divide.Scalar", divide);
  rules.add("div.Tensor_mode div.Scalar_mode divide.Tensor_mode divide.Scalar_mode",
            divide_rounding);
  rules.add("reciprocal", [](Value x) { return 1 / to_float(x); });
  rules.add("floor_divide floor_divide.Scalar", promoted<Binary::FloorDiv>);
  rules.add("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", promoted<Binary::Mod>);
  rules.add("fmod.Tensor fmod.Scalar", promoted<Binary::Fmod>);
  rules.add("gcd", greatest_common_divisor);
  rules.add("lcm", least_common_multiple);
  rules.add("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", power);
  rules.add("float_power.Tensor_Tensor float_power.Tensor_Scalar float_power.Scalar",
            [](Operand base, Operand exponent) {
              return power(to_double(base.value), {to_double(exponent.value), exponent.is_number});
            });
  rules.add("square", [](Value x) { return power(x, {integer(x.builder(), 2), true}); });
  rules.add("addcmul", add_combined<multiply>);
  rules.add("addcdiv", add_combined<divide>);
  rules.add("lerp.Scalar lerp.Tensor", [](Value from, Value to, Operand weight) {
    return lerp(from, to, weight.as(from.dtype()));
  });
}

void add_comparison_rules(Rules& rules) {
  rules.add("eq.Tensor eq.Scalar", promoted<Binary::Equal>);
  rules.add("ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar", promoted<Binary::NotEqual>);
  rules.add("lt.Tensor lt.Scalar less.Tensor less.Scalar", promoted<Binary::Less>);
  rules.add("le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar", promoted<Binary::LessEqual>);
  rules.add("gt.Tensor gt.Scalar greater.Tensor greater.Scalar", swapped<Binary::Less>);
  rules.add("ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar",
            swapped<Binary::LessEqual>);
  rules.add("equal", are_equal);
  rules.add("isclose", is_close);
  rules.add("allclose", [](Value a, Value b, Operand relative, Operand absolute, bool equal_nan) {
    return all(ravel(is_close(a, b, relative, absolute, equal_nan)), {0});
  });

  rules.add("minimum min.other", promoted<Binary::Min>);
  rules.add("maximum max.other", promoted<Binary::Max>);
  rules.add("fmin", ignoring_nan<Binary::Min>);
  rules.add("fmax", ignoring_nan<Binary::Max>);
  rules.add("clamp clamp.Tensor clip clip.Tensor", clamp_between);
  rules.add("clamp_min clamp_min.Tensor",
            [](Value x, Operand low) { return clamp_between(x, low, {}); });
  rules.add("clamp_max clamp_max.Tensor",
            [](Value x, Operand high) { return clamp_between(x, {}, high); });
  rules.add("relu", [](Value x) { return clamp_between(x, Operand(scalar(x, 0), true), {}); });
  rules.add("relu6", [](Value x) {
    return clamp_between(x, Operand(scalar(x, 0), true), Operand(scalar(x, 6), true));
  });
  rules.add("hardtanh", [](Value x, Operand low, Operand high) {
    return cast(clamp_between(x, low, high), x.dtype());
  });
}

void add_logic_rules(Rules& rules) {
  rules.add("bitwise_not", [](Value x) { return ~x; });
  rules.add(
      "bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor "
      "__and__.Tensor __and__.Scalar",
      promoted<Binary::And>);
  rules.add(
      "bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor "
      "__or__.Tensor __or__.Scalar",
      promoted<Binary::Or>);
  rules.add(
      "bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor "
      "__xor__.Tensor __xor__.Scalar",
      promoted<Binary::Xor>);
  rules.add(
      "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar "
      "bitwise_left_shift.Scalar_Tensor __lshift__.Tensor __lshift__.Scalar",
      promoted<Binary::ShiftLeft>);
  rules.add(
      "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar "
      "bitwise_right_shift.Scalar_Tensor __rshift__.Tensor __rshift__.Scalar",
      promoted<Binary::ShiftRight>);

  rules.add("logical_not", [](Value x) { return ~to_bool(x); });
  rules.add("logical_and", logical<Binary::And>);
  rules.add("logical_or", logical<Binary::Or>);
  rules.add("logical_xor", logical<Binary::Xor>);

  rules.add("where.self where.Scalar where.ScalarSelf where.ScalarOther", where);
  rules.add("masked_fill.Scalar masked_fill.Tensor",
            [](Value x, Value mask, Operand value) { return where(mask, value.as(x.dtype()), x); });
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  add_sign_and_rounding_rules(rules);
  add_arithmetic_rules(rules);
  add_comparison_rules(rules);
  add_logic_rules(rules);
}

}  // namespace taper::aten::tensor
