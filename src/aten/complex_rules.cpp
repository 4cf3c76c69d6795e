// The operators that make complex tensors, and the complex forms of those that are not linear.
#include <functional>
#include <numbers>

#include "aten/complex.h"
#include "aten/rule_table.h"
#include "aten/rules/layer/maths.h"
#include "base/check.h"
#include "base/elements.h"

namespace taper::aten {
namespace {

using prim::Binary;
using prim::Unary;
using std::optional;
using std::numbers::ln10;
using std::numbers::ln2;
using Z = const ComplexOperand&;

std::pair<Parts, Parts> promoted(Z a, Z b) {
  const DType dtype = float_type(result_type({a.real, b.real}));
  return {a.as(dtype), b.as(dtype)};
}

Parts one_like(const Parts& z) { return Parts::of_real(full(z.real, z.real.shape(), 1)); }
Parts exponential(const Parts& z) { return from_polar(exp(z.real), z.imag); }
Parts logarithm(const Parts& z) { return {unary(Unary::Log, magnitude(z)), phase(z)}; }
Parts square_root(const Parts& z) { return from_polar(sqrt(magnitude(z)), phase(z) / 2); }

Value is_equal(const Parts& a, const Parts& b) {
  return binary(Binary::And, equal(a.real, b.real), equal(a.imag, b.imag));
}

Value is_zero(const Parts& z) { return is_equal(z, Parts::of_real(scalar(z.real, 0))); }

Value power(Z base, Z exponent) {
  const auto [z, n] = promoted(base, exponent);
  const bool is_real_number = exponent.real.is_number && !exponent.imag;
  const optional<double> fixed = is_real_number ? splat_value(exponent.real.value) : std::nullopt;
  if (fixed == 0) return one_like(z).pairs();
  if (fixed == 1) return z.pairs();
  if (fixed == 2) return (z * z).pairs();
  if (fixed == 3) return (z * z * z).pairs();
  if (fixed == 0.5) return square_root(z).pairs();
  return exponential(logarithm(z) * n).pairs();
}

/// A float dtype stands for the complex one with such parts, since an argument does not tell them
/// apart. Only the reader knows whether the result is real.
Value convert(Z x, optional<DType> dtype) {
  const Parts z = x.parts();
  if (dtype == DType::Bool) return ~is_zero(z);
  if (dtype && !is_float(*dtype)) return cast(z.real, *dtype);
  return x.as(dtype.value_or(z.real.dtype())).pairs();
}

Value convert_like(Z x, Z other) {
  const DType dtype = other.real.value.dtype();
  return other.imag || dtype == DType::Bool ? convert(x, dtype) : x.real.as(dtype);
}

Value copy(Z target, Z source) {
  Shape shape = target.real.value.shape();
  if (target.imag) shape.emplace_back(2);
  Value x = convert_like(source, target);
  while (x.rank() > std::ssize(shape)) x = squeeze(x, {0});
  return expand(x, shape);
}

Parts times_i(const Parts& z) { return {-z.imag, z.real}; }
Parts over_i(const Parts& z) { return {z.imag, -z.real}; }
Parts scaled(const Parts& z, double factor) { return {z.real * factor, z.imag * factor}; }

Parts hyperbolic_sine(const Parts& z) {
  return {unary(Unary::Sinh, z.real) * cos(z.imag), unary(Unary::Cosh, z.real) * sin(z.imag)};
}

Parts hyperbolic_cosine(const Parts& z) {
  return {unary(Unary::Cosh, z.real) * cos(z.imag), unary(Unary::Sinh, z.real) * sin(z.imag)};
}

/// The quotient of those two, with each divided by cosh(z.real), which could overflow.
Parts hyperbolic_tangent(const Parts& z) {
  const Value t = tanh(z.real);
  return Parts{t * cos(z.imag), sin(z.imag)} / Parts{cos(z.imag), t * sin(z.imag)};
}

Parts exponential_less_one(const Parts& z) {
  const Value half = sin(z.imag / 2);
  return {(expm1(z.real) * cos(z.imag)) - (half * half * 2), exp(z.real) * sin(z.imag)};
}

Parts logarithm_of_one_more(const Parts& z) {
  const Parts plain = logarithm(z + one_like(z));
  const Value near_zero = log1p((z.real * (z.real + 2)) + (z.imag * z.imag)) / 2;
  return {select(magnitude(z) < 0.5, near_zero, plain.real), plain.imag};
}

Parts power_of_matrix(const Parts& z, int64_t n) {
  if (n < 0) unsupported("a negative power is not supported for complex numbers");
  if (n == 0) {
    const Value positions = iota(z.real.builder(), z.real.size(-1));
    const Value identity = cast(equal(unsqueeze(positions, 1), positions), z.real.dtype());
    return Parts::of_real(expand(identity, z.real.shape()));
  }
  if (n == 1) return z;
  const Parts even = power_of_matrix(bilinear(matmul, z, z), n / 2);
  return n % 2 == 0 ? even : bilinear(matmul, even, z);
}

/// Multiplies magnitudes and adds phases. Those are doubles, as their rounding errors add up too.
Parts polar_product(const Parts& z, const auto& multiply, const auto& add) {
  const Parts wide = z.map([](Value part) { return cast(part, DType::Float64); });
  return from_polar(multiply(magnitude(wide)), add(phase(wide))).map([&](Value part) {
    return cast(part, z.real.dtype());
  });
}

/// The axis stays.
Parts product_along(const Parts& z, int64_t axis) {
  return polar_product(
      z, [&](Value x) { return reduce(prim::Reduce::Product, x, {axis}); },
      [&](Value x) { return sum(x, {axis}); });
}

Parts in_dtype(Z z, optional<DType> dtype) { return dtype ? z.as(*dtype) : z.parts(); }

Value running_complex_product(Z x, int64_t dim, optional<DType> dtype) {
  const Parts z = in_dtype(x, dtype);
  const auto running = [&](std::string_view name, Value part) {
    const std::vector<Argument> arguments = {{part}, {Size(dim)}, {}};
    return (*rule_table().find(name))(part.builder(), arguments)[0];
  };
  return polar_product(z, std::bind_front(running, "cumprod"), std::bind_front(running, "cumsum"))
      .pairs();
}

Value is_finite(const Parts& z) { return (abs(z.real) < kInfinity) & (abs(z.imag) < kInfinity); }

Value are_close(Z first, Z second, double relative, double absolute, bool equal_nan) {
  const auto [a, b] = promoted(first, second);
  const Value gap = magnitude(a - b);
  const Value near =
      is_equal(a, b) | ((gap < kInfinity) & (gap <= (magnitude(b) * relative) + absolute));
  return equal_nan ? near | (~is_equal(a, a) & ~is_equal(b, b)) : near;
}

/// x + scale * (a `kCombine` b).
template <Parts (*kCombine)(const Parts&, const Parts&)>
Value add_combined(Z x, Z a, Z b, Z scale) {
  const DType dtype = float_type(result_type({x.real, a.real, b.real}));
  return (x.as(dtype) + (scale.as(dtype) * kCombine(a.as(dtype), b.as(dtype)))).pairs();
}

Value summed_matmuls(Value a, Value b) { return squeeze(sum(matmul(a, b), {0}), {0}); }
Value outer_product(Value a, Value b) { return unsqueeze(a, 1) * b; }

/// beta x + alpha `kProduct`(a, b).
template <Value (*kProduct)(Value, Value)>
Value add_product(Z x, Z a, Z b, Z beta, Z alpha) {
  const DType dtype = float_type(result_type({x.real, a.real, b.real}));
  const Parts y = bilinear(kProduct, a.as(dtype), b.as(dtype)) * alpha.as(dtype);
  const bool ignores_x = !beta.imag && splat_value(beta.real.value) == 0;
  return (ignores_x ? y : y + (x.as(dtype) * beta.as(dtype))).pairs();
}

template <int kPart>
Value part_view(const Complex& z) {
  return layer::pick(z.pairs, -1, kPart);
}

}  // namespace

void add_complex_rules(Rules& always, Rules& if_complex) {
  always.add("complex", [](Value real, Value imag) {
    const Values parts = broadcast({real, imag});
    return Parts{parts[0], parts[1]}.pairs();
  });
  always.add("polar", [](Value size, Value angle) { return from_polar(size, angle).pairs(); });
  always.add("view_as_complex", [](Value pairs) {
    require(!never_equal(pairs.size(-1), 2), "the last dimension must have size 2");
    return pairs;
  });
  always.add("view_as_real", [](const Complex& z) { return z.pairs; });
  always.add("imag", part_view<1>);
  if_complex.add("real", part_view<0>);

  if_complex.add("conj _conj conj_physical _conj_physical",
                 [](Z z) { return z.parts().conjugate().pairs(); });
  if_complex.add("mH adjoint matrix_H",
                 [](Z z) { return transpose(z.parts().conjugate().pairs(), -3, -2); });
  if_complex.add("angle", [](Z z) { return phase(z.parts()); });
  if_complex.add("sgn", [](Z x) {
    const Parts z = x.parts();
    const Value size = select(is_zero(z), scalar(z.real, 1), magnitude(z));
    return (z / Parts::of_real(size)).pairs();
  });

  if_complex.add("div.Tensor div.Scalar true_divide.Tensor true_divide.Scalar", [](Z a, Z b) {
    const auto [top, bottom] = promoted(a, b);
    return (top / bottom).pairs();
  });
  if_complex.add("reciprocal", [](Z z) { return (one_like(z.parts()) / z.parts()).pairs(); });
  if_complex.add("square", [](Z z) { return (z.parts() * z.parts()).pairs(); });
  if_complex.add("sqrt", [](Z z) { return square_root(z.parts()).pairs(); });
  if_complex.add("exp", [](Z z) { return exponential(z.parts()).pairs(); });
  if_complex.add("log", [](Z z) { return logarithm(z.parts()).pairs(); });
  if_complex.add("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", power);
  if_complex.add("rsqrt",
                 [](Z z) { return (one_like(z.parts()) / square_root(z.parts())).pairs(); });
  if_complex.add("exp2", [](Z z) { return exponential(scaled(z.parts(), ln2)).pairs(); });
  if_complex.add("expm1", [](Z z) { return exponential_less_one(z.parts()).pairs(); });
  if_complex.add("log2", [](Z z) { return scaled(logarithm(z.parts()), 1 / ln2).pairs(); });
  if_complex.add("log10", [](Z z) { return scaled(logarithm(z.parts()), 1 / ln10).pairs(); });
  if_complex.add("log1p", [](Z z) { return logarithm_of_one_more(z.parts()).pairs(); });
  if_complex.add("sinh", [](Z z) { return hyperbolic_sine(z.parts()).pairs(); });
  if_complex.add("cosh", [](Z z) { return hyperbolic_cosine(z.parts()).pairs(); });
  if_complex.add("tanh", [](Z z) { return hyperbolic_tangent(z.parts()).pairs(); });
  if_complex.add("sin", [](Z z) { return over_i(hyperbolic_sine(times_i(z.parts()))).pairs(); });
  if_complex.add("cos", [](Z z) { return hyperbolic_cosine(times_i(z.parts())).pairs(); });
  if_complex.add("tan", [](Z z) { return over_i(hyperbolic_tangent(times_i(z.parts()))).pairs(); });
  if_complex.add("sigmoid", [](Z x) {
    // Of the two equal forms, this takes the one whose exponential is at most 1.
    const Parts z = x.parts();
    const Value is_low = z.real < 0;
    const Parts small = exponential({-abs(z.real), select(is_low, z.imag, -z.imag)});
    const Parts top = {select(is_low, small.real, scalar(z.real, 1)),
                       layer::only_where(is_low, small.imag)};
    return (top / (small + one_like(z))).pairs();
  });
  if_complex.add("addcmul", add_combined<operator*>);
  if_complex.add("addcdiv", add_combined<operator/ >);
  if_complex.add("lerp.Scalar lerp.Tensor", [](Z start, Z end, Z weight) {
    const auto [a, b] = promoted(start, end);
    return (a + (weight.as(a.real.dtype()) * (b - a))).pairs();
  });

  if_complex.add("prod", [](Z z, optional<DType> dtype) {
    const Parts all = in_dtype(z, dtype).map([](Value part) { return flatten(part, 0, -1); });
    return reshape(product_along(all, 0).pairs(), {2});
  });
  if_complex.add("prod.dim_int", [](Z z, int64_t dim, bool keepdim, optional<DType> dtype) {
    const auto trimmed = [&](Value part) { return keepdim ? part : squeeze(part, {dim}); };
    return product_along(in_dtype(z, dtype), dim).map(trimmed).pairs();
  });
  if_complex.add("cumprod", running_complex_product);

  if_complex.add("eq.Tensor eq.Scalar",
                 [](Z a, Z b) { return std::apply(is_equal, promoted(a, b)); });
  if_complex.add("ne.Tensor ne.Scalar",
                 [](Z a, Z b) { return ~std::apply(is_equal, promoted(a, b)); });
  if_complex.add("isnan", [](Z z) { return ~is_equal(z.parts(), z.parts()); });
  if_complex.add("isfinite", [](Z z) { return is_finite(z.parts()); });
  if_complex.add("isinf", [](Z z) {
    return equal(abs(z.parts().real), kInfinity) | equal(abs(z.parts().imag), kInfinity);
  });
  if_complex.add("isreal", [](Z z) { return equal(z.parts().imag, 0); });
  if_complex.add("isclose", are_close);

  if_complex.add("vdot", [](Z a, Z b) {
    return bilinear(layer::torch_matmul, a.parts().conjugate(), b.parts()).pairs();
  });
  if_complex.add("linalg_vecdot", [](Z a, Z b, int64_t dim) {
    const auto total = [&](Value part) { return squeeze(sum(part, {dim}), {dim}); };
    return (a.parts().conjugate() * b.parts()).map(total).pairs();
  });
  if_complex.add("matrix_power linalg_matrix_power",
                 [](Z z, int64_t n) { return power_of_matrix(z.parts(), n).pairs(); });
  if_complex.add("addmm baddbmm addmv", add_product<layer::torch_matmul>);
  if_complex.add("addbmm", add_product<summed_matmuls>);
  if_complex.add("addr", add_product<outer_product>);

  if_complex.add("_to_copy", convert);
  if_complex.add("to.dtype to.device to.dtype_layout",
                 [](Z x, optional<DType> dtype, bool /*copy*/) { return convert(x, dtype); });
  if_complex.add("to.other", [](Z x, Z other, bool /*copy*/) { return convert_like(x, other); });
  if_complex.add("type_as", convert_like);
  if_complex.add("copy", copy);
  if_complex.add("view.dtype", [](const Complex& z, DType dtype) {
    return z.pairs.builder().add(prim::Bitcast{dtype}, {flatten(with_rank(z.pairs, 2), -2, -1)});
  });
}

}  // namespace taper::aten
