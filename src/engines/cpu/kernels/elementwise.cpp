// Elementwise operations on runs of floats.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include "engines/cpu/kernels/vectors-inl.h"
#include "graph/scalar_math.h"
// It too must come after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

using prim::Binary;
using prim::Unary;

template <typename Function, typename... Operands>
HWY_INLINE void map(std::span<float> out, const Function& function, const Operands*... operands) {
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    store(function(load(operands + at, count)...), out.data() + at, count);
  });
}

HWY_INLINE V truth(hn::Mask<Floats> mask) { return hn::IfThenElseZero(mask, splat(1)); }

V tan(Floats d, V x) { return hn::Sin(d, x) / hn::Cos(d, x); }

V cosh(Floats /*d*/, V x) {
  const V growth = exp(hn::Abs(x));
  return (growth + (splat(1) / growth)) * splat(0.5F);
}

void log(const float* x, std::span<float> out) {
  using Limits = std::numeric_limits<float>;
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    const auto is_zero = load(x + at, count) == splat(0);
    const V v = hn::IfThenElse(is_zero, splat(1), load(x + at, count));
    if (!hn::AllTrue(kFloats, hn::And(splat(Limits::min()) <= v, v <= splat(Limits::max()))))
      return apply_unary(Unary::Log, DType::Float32, x + at,
                         out.subspan(at, std::min(count, kLanes)));
    store(hn::IfThenElse(is_zero, splat(-kInfinity), hn::Log(kFloats, v)), out.data() + at, count);
  });
}

void unary(Unary::Kind kind, const float* x, std::span<float> out) {
  const auto each = [&](const auto& function) HWY_ATTR { map(out, function, x); };
  // Highway's functions are valid only in a range. A vector that leaves it goes to the scalar code.
  // They are long, so the last vector gets no code of its own.
  const auto each_within = [&](float low, float high, V (*function)(Floats, V)) HWY_ATTR {
    for (int64_t at = 0; at < std::ssize(out); at += kLanes) {
      const int64_t count = std::min(kLanes, std::ssize(out) - at);
      const V v = load(x + at, count);
      if (hn::AllTrue(kFloats, hn::And(splat(low) <= v, v <= splat(high)))) {
        store(function(kFloats, v), out.data() + at, count);
      } else {
        apply_unary(kind, DType::Float32, x + at, out.subspan(at, count));
      }
    }
  };
  using Limits = std::numeric_limits<float>;
  constexpr float kBelowOne = 1 - Limits::epsilon();
  if (with_activation(kind, each)) return;
  switch (kind) {
    case Unary::Neg: return each([](V v) HWY_ATTR { return hn::Neg(v); });
    case Unary::Abs: return each([](V v) HWY_ATTR { return hn::Abs(v); });
    case Unary::Not: return each([](V v) HWY_ATTR { return splat(1) - v; });
    case Unary::Sqrt: return each([](V v) HWY_ATTR { return hn::Sqrt(v); });
    case Unary::Rsqrt: return each([](V v) HWY_ATTR { return splat(1) / hn::Sqrt(v); });
    case Unary::Exp: return each([](V v) HWY_ATTR { return exp(v); });
    case Unary::Erf: return each([](V v) HWY_ATTR { return erf(v); });
    case Unary::Floor: return each([](V v) HWY_ATTR { return hn::Floor(v); });
    case Unary::Ceil: return each([](V v) HWY_ATTR { return hn::Ceil(v); });
    case Unary::Round: return each([](V v) HWY_ATTR { return hn::Round(v); });
    case Unary::Trunc: return each([](V v) HWY_ATTR { return hn::Trunc(v); });
    case Unary::Expm1: return each_within(-100, 88, hn::Expm1);
    case Unary::Log: return log(x, out);
    case Unary::Log1p: return each_within(-kBelowOne, Limits::max(), hn::Log1p);
    case Unary::Tan: return each_within(-1000, 1000, tan);
    case Unary::Asin: return each_within(-1, 1, hn::Asin);
    case Unary::Acos: return each_within(-1, 1, hn::Acos);
    case Unary::Atan: return each_within(-Limits::max(), Limits::max(), hn::Atan);
    case Unary::Sinh: return each_within(-88, 88, hn::Sinh);
    case Unary::Cosh: return each_within(-88, 88, cosh);
    case Unary::Asinh: return each_within(-Limits::max(), Limits::max(), hn::Asinh);
    case Unary::Acosh: return each_within(1, Limits::max(), hn::Acosh);
    case Unary::Atanh: return each_within(-kBelowOne, kBelowOne, hn::Atanh);
    case Unary::Sin: return each_within(-1000, 1000, hn::Sin);
    case Unary::Cos: return each_within(-1000, 1000, hn::Cos);
    default: return apply_unary(kind, DType::Float32, x, out);
  }
}

void unary_wide(Unary::Kind kind, const double* x, std::span<double> out) {
  const auto each_within = [&](double low, double high, Wide (*function)(Doubles, Wide)) HWY_ATTR {
    for (int64_t at = 0; at < std::ssize(out); at += kWideLanes) {
      const int64_t count = std::min(kWideLanes, std::ssize(out) - at);
      const Wide v = count == kWideLanes ? load_wide(x + at) : wide(-kInfinity);
      if (hn::AllTrue(kDoubles, hn::And(wide(low) <= v, v <= wide(high)))) {
        store_wide(function(kDoubles, v), &out[at]);
      } else {
        apply_unary(kind, DType::Float64, x + at, out.subspan(at, count));
      }
    }
  };
  using Limits = std::numeric_limits<double>;
  switch (kind) {
    case Unary::Exp: return each_within(-700, 700, hn::Exp);
    case Unary::Log: return each_within(Limits::min(), Limits::max(), hn::Log);
    case Unary::Sin: return each_within(-2, 2, hn::Sin);
    default: return apply_unary(kind, DType::Float64, x, out);
  }
}

void atan2(const float* ys, const float* xs, std::span<float> out) {
  for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
    const V y = load(ys + at, count);
    const V x = load(xs + at, count);
    if (!hn::AllTrue(kFloats, hn::And(hn::IsFinite(y), hn::IsFinite(x))))
      return static_cast<void>(
          apply_binary(Binary::Atan2, ys + at, xs + at, out.subspan(at, count)));
    const V larger = hn::Max(hn::Abs(x), hn::Abs(y));
    const V ratio =
        hn::IfThenZeroElse(larger == splat(0), hn::Min(hn::Abs(x), hn::Abs(y)) / larger);
    constexpr float kPi = std::numbers::pi_v<float>;
    V angle = hn::Atan(kFloats, ratio);
    angle = hn::IfThenElse(hn::Abs(y) > hn::Abs(x), splat(kPi / 2) - angle, angle);
    angle = hn::IfThenElse(hn::CopySign(splat(1), x) < splat(0), splat(kPi) - angle, angle);
    store(hn::CopySign(angle, y), out.data() + at, count);
  });
}

/// Computes in doubles. `function(a, b, result)` returns the lanes for which its result holds, and
/// a vector with any other goes to the scalar code.
template <typename Function>
HWY_INLINE void map_in_doubles(Binary::Kind kind, const float* a, const float* b,
                               std::span<float> out, const Function& function) {
  const hn::Rebind<float, Doubles> narrow;
  for (int64_t at = 0; at < std::ssize(out); at += kWideLanes) {
    const int64_t count = std::min(kWideLanes, std::ssize(out) - at);
    Wide result = wide(0);
    if (count == kWideLanes &&
        hn::AllTrue(kDoubles,
                    function(hn::PromoteTo(kDoubles, hn::LoadU(narrow, a + at)),
                             hn::PromoteTo(kDoubles, hn::LoadU(narrow, b + at)), result))) {
      hn::StoreU(hn::DemoteTo(narrow, result), narrow, &out[at]);
    } else {
      std::ignore = apply_binary(kind, a + at, b + at, out.subspan(at, count));
    }
  }
}

/// While a quotient is small, its whole part and the remainder are exact in doubles.
void divide(Binary::Kind kind, const float* left, const float* right, std::span<float> out) {
  map_in_doubles(kind, left, right, out, [kind](Wide a, Wide b, Wide& result) HWY_ATTR {
    const Wide quotient = a / b;
    const Wide whole = kind == Binary::Fmod ? hn::Trunc(quotient) : hn::Floor(quotient);
    const Wide rest = a - (whole * b);
    result = kind == Binary::FloorDiv
                 ? whole
                 : hn::IfThenElse(rest == wide(0), hn::CopySign(rest, a), rest);
    return hn::And(hn::Abs(quotient) < wide(0x1p22), hn::IsFinite(b));
  });
}

/// Exact for a whole exponent. Returns false unless each base is 2, and each result a normal float.
bool powers_of_two(const float* bases, const float* exponents, std::span<float> out) {
  bool suits = bases[0] == 2;
  for_each_vector(suits ? std::ssize(out) : 0, [&](int64_t at, int64_t count) HWY_ATTR {
    suits &= hn::AllTrue(kFloats,
                         hn::And(first_lanes(load(bases + at, count), count, splat(2)) == splat(2),
                                 hn::Abs(load(exponents + at, count)) <= splat(126)));
  });
  if (!suits) return false;
  map(
      out,
      [](V x) HWY_ATTR {
        const V whole = hn::Round(x);
        return quick_exp((x - whole) * splat(std::numbers::ln2_v<float>)) *
               as_exponent(whole + splat(0x1.8p23F + 127));
      },
      exponents);
  return true;
}

void power(const float* bases, const float* exponents, std::span<float> out) {
  if (out.empty() || powers_of_two(bases, exponents, out)) return;
  map_in_doubles(Binary::Pow, bases, exponents, out, [](Wide a, Wide b, Wide& result) HWY_ATTR {
    const auto is_zero = a == wide(0);
    const auto is_whole = hn::Floor(b) == b;
    const auto is_odd = hn::And(is_whole, hn::Floor(b * wide(0.5)) < b * wide(0.5));
    const Wide logarithm = b * hn::Log(kDoubles, hn::IfThenElse(is_zero, wide(1), hn::Abs(a)));
    result = hn::IfThenZeroElse(is_zero, hn::Exp(kDoubles, hn::Max(logarithm, wide(-200))));
    result = hn::IfThenElse(is_odd, hn::CopySign(result, a), result);
    const auto is_real =
        hn::Or(a > wide(0), hn::Or(hn::And(is_zero, b > wide(0)), hn::AndNot(is_zero, is_whole)));
    return hn::And(hn::And(is_real, logarithm < wide(88)),
                   hn::And(hn::IsFinite(a), hn::IsFinite(b)));
  });
}

void binary(Binary::Kind kind, const float* left, const float* right, std::span<float> out) {
  const auto each = [&](const auto& function) HWY_ATTR { map(out, function, left, right); };
  switch (kind) {
    case Binary::Add: return each([](V a, V b) HWY_ATTR { return a + b; });
    case Binary::Sub: return each([](V a, V b) HWY_ATTR { return a - b; });
    case Binary::Mul: return each([](V a, V b) HWY_ATTR { return a * b; });
    case Binary::Div: return each([](V a, V b) HWY_ATTR { return a / b; });
    case Binary::TruncDiv: return each([](V a, V b) HWY_ATTR { return hn::Trunc(a / b); });
    case Binary::FloorDiv:
    case Binary::Mod:
    case Binary::Fmod: return divide(kind, left, right, out);
    case Binary::Atan2: return atan2(left, right, out);
    case Binary::Pow: return power(left, right, out);
    case Binary::And:
    case Binary::Min: return each([](V a, V b) HWY_ATTR { return minimum(a, b); });
    case Binary::Or:
    case Binary::Max: return each([](V a, V b) HWY_ATTR { return maximum(a, b); });
    case Binary::Equal: return each([](V a, V b) HWY_ATTR { return truth(a == b); });
    case Binary::Xor:
    case Binary::NotEqual: return each([](V a, V b) HWY_ATTR { return truth(hn::Not(a == b)); });
    case Binary::Less: return each([](V a, V b) HWY_ATTR { return truth(a < b); });
    case Binary::LessEqual: return each([](V a, V b) HWY_ATTR { return truth(a <= b); });
    default: std::ignore = apply_binary(kind, left, right, out);  // Only integers can fail.
  }
}

void clamp_all(const float* x, float low, float high, std::span<float> out) {
  map(out, [&](V v) HWY_ATTR { return clamp(v, splat(low), splat(high)); }, x);
}

void choose(const float* condition, const float* if_true, const float* if_false,
            std::span<float> out) {
  map(
      out, [](V flag, V a, V b) HWY_ATTR { return hn::IfThenElse(flag == splat(0), b, a); },
      condition, if_true, if_false);
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(unary);
HWY_EXPORT(unary_wide);
HWY_EXPORT(binary);
HWY_EXPORT(clamp_all);
HWY_EXPORT(choose);

void unary_floats(prim::Unary::Kind kind, const float* x, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(unary)(kind, x, out);
}

void unary_doubles(prim::Unary::Kind kind, const double* x, std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(unary_wide)(kind, x, out);
}

void binary_floats(prim::Binary::Kind kind, const float* a, const float* b, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(binary)(kind, a, b, out);
}

void clamp_floats(const float* x, float low, float high, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(clamp_all)(x, low, high, out);
}

void select_floats(const float* condition, const float* a, const float* b, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(choose)(condition, a, b, out);
}

}  // namespace taper::cpu
#endif
