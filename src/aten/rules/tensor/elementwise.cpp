// Arithmetic, comparison and logic.
#include <numbers>

#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "base/elements.h"

namespace taper::aten {
namespace {

using prim::Binary;
using prim::Unary;
using std::optional;

Value to_float(Value x) { return cast(x, float_type(x.dtype())); }

template <Unary::Kind kKind>
Value on_floats(Value x) {
  return unary(kKind, to_float(x));
}

template <Unary::Kind kKind>
Value rounding(Value x) {
  return is_float(x.dtype()) ? unary(kKind, x) : x;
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

Value multiply(Operand a, Operand b) {
  return result_type({a, b}) == DType::Bool ? promoted<Binary::And>(a, b)
                                            : promoted<Binary::Mul>(a, b);
}

Value scaled(Value x, Operand factor) {
  return splat_value(factor.value) == 1 ? x : multiply(x, factor.as(x.dtype()));
}

Value add(Operand a, Operand b, Operand alpha) {
  const DType dtype = result_type({a, b});
  return binary(dtype == DType::Bool ? Binary::Or : Binary::Add, a.as(dtype),
                scaled(b.as(dtype), alpha));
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
  Value wide = is_integer(x.dtype()) ? cast(x, DType::Int64) : x;
  if (low) wide = binary(Binary::Max, wide, low->as(wide.dtype()));
  if (high) wide = binary(Binary::Min, wide, high->as(wide.dtype()));
  return cast(wide, x.dtype());
}

Value where(Value condition, Operand a, Operand b) {
  const DType dtype = result_type({a, b});
  return select(cast(condition, DType::Bool), a.as(dtype), b.as(dtype));
}

void add_unary_rules(Rules& rules) {
  rules.add("neg negative", [](Value x) { return -x; });
  rules.add("abs absolute", [](Value x) { return abs(x); });
  rules.add("square", [](Value x) { return power(x, {integer(x.builder(), 2), true}); });
  rules.add("sign", [](Value x) {
    return cast(cast(x > 0, DType::Int64) - cast(x < 0, DType::Int64), x.dtype());
  });
  rules.add("reciprocal", [](Value x) { return 1 / to_float(x); });
  rules.add("floor", rounding<Unary::Floor>);
  rules.add("ceil", rounding<Unary::Ceil>);
  rules.add("round", rounding<Unary::Round>);
  rules.add("trunc", rounding<Unary::Trunc>);
  rules.add("sqrt", on_floats<Unary::Sqrt>);
  rules.add("rsqrt", on_floats<Unary::Rsqrt>);
  rules.add("exp", on_floats<Unary::Exp>);
  rules.add("expm1", on_floats<Unary::Expm1>);
  rules.add("log", on_floats<Unary::Log>);
  rules.add("log1p", on_floats<Unary::Log1p>);
  rules.add("log2", [](Value x) { return on_floats<Unary::Log>(x) / std::numbers::ln2; });
  rules.add("log10", [](Value x) { return on_floats<Unary::Log>(x) / std::numbers::ln10; });
  rules.add("sin", on_floats<Unary::Sin>);
  rules.add("cos", on_floats<Unary::Cos>);
  rules.add("tanh", on_floats<Unary::Tanh>);
  rules.add("erf", on_floats<Unary::Erf>);
  rules.add("sigmoid", on_floats<Unary::Sigmoid>);
  rules.add("isnan", [](Value x) { return binary(Binary::NotEqual, x, x); });
  rules.add("isinf",
            [](Value x) { return equal(abs(to_float(x)), scalar(to_float(x), kInfinity)); });
  rules.add("isfinite", [](Value x) { return abs(to_float(x)) < kInfinity; });
  rules.add("bitwise_not", [](Value x) { return ~x; });
  rules.add("logical_not", [](Value x) { return ~cast(x, DType::Bool); });
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  add_unary_rules(rules);

  rules.add("add.Tensor add.Scalar", add);
  rules.add("sub.Tensor sub.Scalar", subtract);
  rules.add("rsub.Tensor rsub.Scalar",
            [](Operand a, Operand b, Operand alpha) { return subtract(b, a, alpha); });
  rules.add("mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar", multiply);
  rules.add("div.Tensor div.Scalar true_divide.Tensor true_divide.Scalar", divide);
  rules.add("div.Tensor_mode div.Scalar_mode", divide_rounding);
  rules.add("floor_divide floor_divide.Scalar", promoted<Binary::FloorDiv>);
  rules.add("remainder.Tensor remainder.Scalar", promoted<Binary::Mod>);
  rules.add("fmod.Tensor fmod.Scalar", promoted<Binary::Fmod>);
  rules.add("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", power);
  rules.add("minimum min.other", promoted<Binary::Min>);
  rules.add("maximum max.other", promoted<Binary::Max>);
  rules.add("addcmul", [](Value x, Value a, Value b, Operand factor) {
    return add(x, multiply(a, b), factor);
  });

  rules.add("eq.Tensor eq.Scalar", promoted<Binary::Equal>);
  rules.add("ne.Tensor ne.Scalar", promoted<Binary::NotEqual>);
  rules.add("lt.Tensor lt.Scalar", promoted<Binary::Less>);
  rules.add("le.Tensor le.Scalar", promoted<Binary::LessEqual>);
  rules.add("gt.Tensor gt.Scalar", swapped<Binary::Less>);
  rules.add("ge.Tensor ge.Scalar", swapped<Binary::LessEqual>);

  rules.add("bitwise_and.Tensor bitwise_and.Scalar __and__.Tensor __and__.Scalar",
            promoted<Binary::And>);
  rules.add("bitwise_or.Tensor bitwise_or.Scalar __or__.Tensor __or__.Scalar",
            promoted<Binary::Or>);
  rules.add("bitwise_xor.Tensor bitwise_xor.Scalar __xor__.Tensor __xor__.Scalar",
            promoted<Binary::Xor>);
  rules.add("logical_and", logical<Binary::And>);
  rules.add("logical_or", logical<Binary::Or>);
  rules.add("logical_xor", logical<Binary::Xor>);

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

  rules.add("where.self where.Scalar where.ScalarSelf where.ScalarOther", where);
  rules.add("masked_fill.Scalar masked_fill.Tensor",
            [](Value x, Value mask, Operand value) { return where(mask, value.as(x.dtype()), x); });
}

}  // namespace taper::aten
