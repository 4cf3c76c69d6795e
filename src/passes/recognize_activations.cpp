// Finds activations and RMS norms that are spelled out in arithmetic.
#include <cmath>
#include <numbers>

#include "passes/gelu_fit.h"
#include "passes/patterns.h"

namespace taper {
namespace {

using prim::Binary;
using prim::Unary;

/// Whether two constants are the same but for rounding to float.
bool about(double a, double b) { return std::abs(a - b) <= 3e-7 * std::abs(b); }

/// A tree of multiplications, flattened so that the order of its factors does not matter.
/// It stops at values that have other users.
struct Product {
  double coefficient = 1;
  std::vector<Value> factors;

  Product(Value root, const Uses& uses) { add(root, uses, 0); }

  /// The one factor, if there is one and it has this coefficient.
  Rewritten multiple(double wanted) const {
    return factors.size() == 1 && about(coefficient, wanted) ? Rewritten(factors[0]) : std::nullopt;
  }

 private:
  /// No activation is deeper, and the limit keeps long chains linear.
  static constexpr int kMaxDepth = 3;

  void add(Value x, const Uses& uses, int depth) {
    const bool opens = depth == 0 || (depth <= kMaxDepth && uses.is_single(x));
    if (const auto number = splat_value(x)) {
      coefficient *= *number;
    } else if (opens && is(x, Binary::Mul)) {
      add(x.operand(0), uses, depth + 1);
      add(x.operand(1), uses, depth + 1);
    } else if (const auto divisor = number_applied(x, Binary::Div); opens && divisor) {
      coefficient /= *divisor;
      add(x.operand(0), uses, depth + 1);
    } else {
      factors.push_back(x);
    }
  }
};

/// x, if the value is clamp(x + 3, 0, 6).
Rewritten ramp_argument(Value value) {
  const auto* limits = value.as<prim::Clamp>();
  if (limits == nullptr || *limits != prim::Clamp{0, 6} ||
      number_applied(value.operand(0), Binary::Add) != 3)
    return std::nullopt;
  return value.operand(0).operand(0);
}

/// Whether the value is sqrt(2 / pi) * (x + 0.044715 * x^3).
bool is_gelu_polynomial(Value value, Value x, const Uses& uses) {
  const Rewritten sum =
      Product(value, uses).multiple(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  if (!sum || !is(*sum, Binary::Add) || sum->operand(0) != x) return false;
  const Product cube(sum->operand(1), uses);
  return cube.factors == std::vector{x, x, x} && about(cube.coefficient, 0.044715);
}

/// Whether the value is x * P(x^2) for `kGeluFit`, by Horner's rule.
bool is_gelu_fit(Value value, Value x) {
  if (!is(value, Binary::Mul) || value.operand(0) != x) return false;
  const auto applies = [](Value step, Binary::Kind kind, double wanted) {
    return about(number_applied(step, kind).value_or(0), wanted);
  };
  const auto is_square = [&](Value factor) {
    return is(factor, Binary::Mul) && factor.operands() == std::vector{x, x};
  };
  Value polynomial = value.operand(1);
  for (size_t k = kGeluFit.size() - 1; k > 1; --k) {
    if (!applies(polynomial, Binary::Add, kGeluFit.at(k))) return false;
    const Value product = polynomial.operand(0);
    if (!is(product, Binary::Mul) || !is_square(product.operand(1))) return false;
    polynomial = product.operand(0);
  }
  return applies(polynomial, Binary::Add, kGeluFit[1]) &&
         applies(polynomial.operand(0), Binary::Mul, kGeluFit[0]) &&
         is_square(polynomial.operand(0).operand(0));
}

/// The activation that `coefficient * x * gate` is, if any.
std::optional<Unary::Kind> gated_activation(double coefficient, Value x, Value gate,
                                            const Uses& uses) {
  if (coefficient == 1 && is(gate, Unary::Sigmoid) && gate.operand(0) == x) return Unary::Silu;
  if (coefficient == 1 && is(gate, Unary::Sigmoid) && is_gelu_fit(gate.operand(0), x))
    return Unary::Gelu;
  if (coefficient == 1 && is(gate, Unary::HardSigmoid) && gate.operand(0) == x)
    return Unary::HardSwish;
  if (about(coefficient, 1.0 / 6) && ramp_argument(gate) == x) return Unary::HardSwish;
  if (coefficient != 0.5 || number_applied(gate, Binary::Add) != 1) return std::nullopt;
  const Value curve = gate.operand(0);
  if (is(curve, Unary::Erf) &&
      Product(curve.operand(0), uses).multiple(1 / std::numbers::sqrt2) == x)
    return Unary::Gelu;
  if (is(curve, Unary::Tanh) && is_gelu_polynomial(curve.operand(0), x, uses))
    return Unary::GeluTanh;
  return std::nullopt;
}

}  // namespace

Rewritten recognize_activation(Value x, const Uses& uses) {
  // The constants are matched to float precision, so a double keeps its own.
  if ((!is(x, Binary::Mul) && !is(x, Binary::Div)) || x.dtype() != DType::Float32)
    return std::nullopt;
  const Product product(x, uses);
  if (const Rewritten ramp = product.multiple(1.0 / 6)) {
    if (const Rewritten argument = ramp_argument(*ramp))
      return expand(unary(Unary::HardSigmoid, *argument), x.shape());
  }
  if (product.factors.size() != 2) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Value argument = product.factors[side];
    if (const auto kind =
            gated_activation(product.coefficient, argument, product.factors[1 - side], uses)) {
      return expand(unary(*kind, argument), x.shape());
    }
  }
  return std::nullopt;
}

Rewritten recognize_rms_norm(Value x, const Uses& /*uses*/) {
  if (!is(x, Binary::Mul) || !is(x.operand(1), Unary::Rsqrt)) return std::nullopt;
  const Value input = x.operand(0);
  const Value shifted = x.operand(1).operand(0);
  const std::optional<double> epsilon = number_applied(shifted, Binary::Add);
  if (!epsilon) return std::nullopt;
  const Value average = shifted.operand(0);
  const auto* reduction = average.as<prim::Reduce>();
  if (reduction == nullptr || *reduction != prim::Reduce{prim::Reduce::Mean, {x.rank() - 1}})
    return std::nullopt;
  const Value squares = average.operand(0);
  if (!is(squares, Binary::Mul) || squares.operands() != std::vector{input, input})
    return std::nullopt;
  const Shape channels = {x.size(-1)};
  return x.builder().add(prim::Norm{false, *epsilon},
                         {input, full(x, channels, 1), full(x, channels, 0)});
}

}  // namespace taper
