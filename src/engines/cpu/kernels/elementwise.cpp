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

void unary(Unary::Kind kind, const float* x, std::span<float> out) {
  const auto each = [&](const auto& function) HWY_ATTR { map(out, function, x); };
  // Highway's functions are valid only in a range. A vector that leaves it goes to the scalar code.
  const auto each_within = [&](float low, float high, V (*function)(Floats, V)) HWY_ATTR {
    for_each_vector(std::ssize(out), [&](int64_t at, int64_t count) HWY_ATTR {
      const V v = load(x + at, count);
      if (hn::AllTrue(kFloats, hn::And(splat(low) <= v, v <= splat(high))))
        return store(function(kFloats, v), out.data() + at, count);
      apply_unary(kind, DType::Float32, x + at, out.subspan(at, count));
    });
  };
  using Limits = std::numeric_limits<float>;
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
    case Unary::Log: return each_within(Limits::min(), Limits::max(), hn::Log);
    case Unary::Log1p: return each_within(0, Limits::max(), hn::Log1p);
    case Unary::Sin: return each_within(-1000, 1000, hn::Sin);
    case Unary::Cos: return each_within(-1000, 1000, hn::Cos);
    default: return apply_unary(kind, DType::Float32, x, out);
  }
}

void binary(Binary::Kind kind, const float* left, const float* right, std::span<float> out) {
  const auto each = [&](const auto& function) HWY_ATTR { map(out, function, left, right); };
  switch (kind) {
    case Binary::Add: return each([](V a, V b) HWY_ATTR { return a + b; });
    case Binary::Sub: return each([](V a, V b) HWY_ATTR { return a - b; });
    case Binary::Mul: return each([](V a, V b) HWY_ATTR { return a * b; });
    case Binary::Div: return each([](V a, V b) HWY_ATTR { return a / b; });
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
HWY_EXPORT(binary);
HWY_EXPORT(clamp_all);
HWY_EXPORT(choose);

void unary_floats(prim::Unary::Kind kind, const float* x, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(unary)(kind, x, out);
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
