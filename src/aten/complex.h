// Complex arithmetic on real tensors.
#pragma once

#include <optional>

#include "aten/argument.h"

namespace taper::aten {

/// A complex tensor as two real ones of one type.
struct Parts {
  Value real;
  Value imag;

  /// From a tensor whose last axis holds the two parts.
  static Parts of_pairs(Value pairs);
  static Parts of_real(Value x) { return {x, full(x, x.shape(), 0)}; }

  Value pairs() const;
  /// Whether the imaginary part is a constant zero, which arithmetic then skips.
  bool is_real() const { return splat_value(imag) == 0; }
  Parts conjugate() const { return {real, is_real() ? imag : -imag}; }
  /// Applies a linear function to both parts.
  Parts map(const auto& function) const {
    return is_real() ? of_real(function(real)) : Parts{function(real), function(imag)};
  }
};

/// Extends a function that is linear in each of its two real arguments.
Parts bilinear(Value (*function)(Value, Value), const Parts& a, const Parts& b);
inline Parts operator+(const Parts& a, const Parts& b) {
  return {a.real + b.real, a.imag + b.imag};
}
inline Parts operator-(const Parts& a, const Parts& b) {
  return {a.real - b.real, a.imag - b.imag};
}
Parts operator*(const Parts& a, const Parts& b);
Parts operator/(const Parts& a, const Parts& b);
Parts from_polar(Value magnitude, Value angle);
Value magnitude(const Parts& z);
Value phase(const Parts& z);

/// A tensor or a Python number, real or complex. A rule that takes one gets complex calls too.
struct ComplexOperand {
  Operand real;
  std::optional<Value> imag;

  Parts as(DType dtype) const;
  /// In its own type if that is a float, and else in PyTorch's default.
  Parts parts() const { return as(float_type(result_type({real}))); }
};

ComplexOperand unpack(Builder& builder, const Argument& argument, As<ComplexOperand> type);
/// The pairs as they are stored, for a rule that returns a view of them.
Complex unpack(Builder& builder, const Argument& argument, As<Complex> type);

}  // namespace taper::aten
