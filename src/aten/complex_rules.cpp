// The operators that make complex tensors, and the complex forms of those that are not linear.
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

Value plus(const Parts& a, const Parts& b) {
  return Parts{a.real + b.real, a.imag + b.imag}.pairs();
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

  if_complex.add("eq.Tensor eq.Scalar",
                 [](Z a, Z b) { return std::apply(is_equal, promoted(a, b)); });
  if_complex.add("ne.Tensor ne.Scalar",
                 [](Z a, Z b) { return ~std::apply(is_equal, promoted(a, b)); });
  if_complex.add("isnan", [](Z z) { return ~is_equal(z.parts(), z.parts()); });

  if_complex.add("vdot", [](Z a, Z b) {
    return bilinear(layer::torch_matmul, a.parts().conjugate(), b.parts()).pairs();
  });
  if_complex.add("linear", [](Z x, Z weight, const optional<ComplexOperand>& bias) {
    const auto unbiased = [](Value a, Value b) { return layer::linear(a, b); };
    const Parts y = bilinear(unbiased, x.parts(), weight.parts());
    return bias ? plus(y, bias->parts()) : y.pairs();
  });
  if_complex.add("addmm baddbmm addmv", [](Z x, Z a, Z b, Z beta, Z alpha) {
    const DType dtype = a.real.value.dtype();
    const Parts y = bilinear(layer::torch_matmul, a.parts(), b.parts()) * alpha.as(dtype);
    const bool ignores_x = !beta.imag && splat_value(beta.real.value) == 0;
    return ignores_x ? y.pairs() : plus(y, x.as(dtype) * beta.as(dtype));
  });

  if_complex.add("_to_copy", convert);
  if_complex.add("to.dtype to.device to.dtype_layout",
                 [](Z x, optional<DType> dtype, bool /*copy*/) { return convert(x, dtype); });
  if_complex.add("to.other", [](Z x, Z other, bool /*copy*/) { return convert_like(x, other); });
  if_complex.add("type_as", convert_like);
  if_complex.add("copy", copy);
}

}  // namespace taper::aten
