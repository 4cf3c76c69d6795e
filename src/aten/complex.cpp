#include "aten/complex.h"

#include "base/check.h"

namespace taper::aten {

using prim::Binary;

Parts Parts::of_pairs(Value pairs) {
  require(pairs.rank() > 0 && pairs.size(-1) == 2, "the last dimension must have size 2");
  // A chain of complex operators need not interleave the parts between its steps.
  const auto* joined = pairs.as<prim::Concat>();
  const bool is_joined = joined != nullptr && joined->axis == pairs.rank() - 1 &&
                         pairs.operands().size() == 2 && pairs.operand(0).size(-1) == 1;
  const auto part = [&](int k) {
    return squeeze(is_joined ? pairs.operand(k) : slice(pairs, -1, k, 1), {-1});
  };
  return {part(0), part(1)};
}

Value Parts::pairs() const { return concat({unsqueeze(real, -1), unsqueeze(imag, -1)}, -1); }

Parts bilinear(Value (*function)(Value, Value), const Parts& a, const Parts& b) {
  if (b.is_real()) return a.map([&](Value part) { return function(part, b.real); });
  if (a.is_real()) return b.map([&](Value part) { return function(a.real, part); });
  return {function(a.real, b.real) - function(a.imag, b.imag),
          function(a.real, b.imag) + function(a.imag, b.real)};
}

Parts operator*(const Parts& a, const Parts& b) {
  return bilinear([](Value x, Value y) { return x * y; }, a, b);
}

Parts operator/(const Parts& a, const Parts& b) {
  if (b.is_real()) return {a.real / b.real, a.imag / b.real};
  // Scaling the divisor keeps its square in range. Zero divides each part, as a real zero would.
  const Value scale = binary(Binary::Max, abs(b.real), abs(b.imag));
  const Value is_zero = equal(scale, scalar(scale, 0));
  const Parts unit = {select(is_zero, scalar(scale, 1), b.real / scale),
                      select(is_zero, scale, b.imag / scale)};
  const Value divisor = ((unit.real * unit.real) + (unit.imag * unit.imag)) * scale;
  const Parts top = a * unit.conjugate();
  return {top.real / divisor, top.imag / divisor};
}

Parts from_polar(Value magnitude, Value angle) {
  return {magnitude * unary(prim::Unary::Cos, angle), magnitude * unary(prim::Unary::Sin, angle)};
}

Value magnitude(const Parts& z) {
  // Squaring the parts themselves could overflow.
  const Value larger = binary(Binary::Max, abs(z.real), abs(z.imag));
  const Value ratio = binary(Binary::Min, abs(z.real), abs(z.imag)) / larger;
  return select(ratio > 0, larger * sqrt((ratio * ratio) + 1), larger);
}

Value phase(const Parts& z) { return binary(Binary::Atan2, z.imag, z.real); }

Parts ComplexOperand::as(DType dtype) const {
  return imag ? Parts{real.as(dtype), cast(*imag, dtype)} : Parts::of_real(real.as(dtype));
}

ComplexOperand unpack(Builder& builder, const Argument& argument, As<ComplexOperand> /*type*/) {
  if (const auto* tensor = argument.as<Complex>()) {
    const Parts z = Parts::of_pairs(tensor->pairs);
    return {z.real, z.imag};
  }
  if (const auto* number = argument.as<std::complex<double>>()) {
    return {unpack(builder, {number->real()}, As<Operand>{}),
            unpack(builder, {number->imag()}, As<Value>{})};
  }
  return {unpack(builder, argument, As<Operand>{}), std::nullopt};
}

Complex unpack(Builder& /*builder*/, const Argument& argument, As<Complex> /*type*/) {
  const auto* tensor = argument.as<Complex>();
  require(tensor != nullptr, "it takes a complex tensor");
  return *tensor;
}

}  // namespace taper::aten
