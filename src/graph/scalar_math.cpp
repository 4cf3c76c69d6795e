#include "graph/scalar_math.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>

#include "base/integers.h"

namespace taper {
namespace {

using prim::Binary;
using prim::Unary;

double hard_sigmoid(double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }

double evaluate(Unary::Kind kind, double x) {
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  switch (kind) {
    case Unary::Neg: return -x;
    case Unary::Abs: return std::abs(x);
    case Unary::Floor: return std::floor(x);
    case Unary::Ceil: return std::ceil(x);
    case Unary::Round: return std::nearbyint(x);
    case Unary::Trunc: return std::trunc(x);
    case Unary::Sqrt: return std::sqrt(x);
    case Unary::Rsqrt: return 1 / std::sqrt(x);
    case Unary::Exp: return std::exp(x);
    case Unary::Expm1: return std::expm1(x);
    case Unary::Log: return std::log(x);
    case Unary::Log1p: return std::log1p(x);
    case Unary::Sin: return std::sin(x);
    case Unary::Cos: return std::cos(x);
    case Unary::Tan: return std::tan(x);
    case Unary::Asin: return std::asin(x);
    case Unary::Acos: return std::acos(x);
    case Unary::Atan: return std::atan(x);
    case Unary::Sinh: return std::sinh(x);
    case Unary::Cosh: return std::cosh(x);
    case Unary::Asinh: return std::asinh(x);
    case Unary::Acosh: return std::acosh(x);
    case Unary::Atanh: return std::atanh(x);
    case Unary::Tanh: return std::tanh(x);
    case Unary::Erf: return std::erf(x);
    case Unary::Sigmoid: return 1 / (1 + std::exp(-x));
    case Unary::Silu: return x / (1 + std::exp(-x));
    case Unary::Gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Unary::GeluTanh:
      return x / 2 * (1 + std::tanh(kRootTwoOverPi * (x + (0.044715 * x * x * x))));
    case Unary::HardSigmoid: return hard_sigmoid(x);
    case Unary::HardSwish: return x * hard_sigmoid(x);
    case Unary::Not: break;
  }
  invalid("{} takes no floats", to_string(kind));
}

int64_t evaluate(Unary::Kind kind, DType dtype, int64_t x) {
  if (kind == Unary::Not) return dtype == DType::Bool ? 1 - x : ~x;
  return kind == Unary::Neg || x < 0 ? wrapping_mul<int64_t>(x, -1) : x;
}

template <std::floating_point T>
T trunc_rest(T a, T b) {
  return std::fmod(a, b);
}

/// Python's `//`, which goes by the exact remainder: flooring a rounded quotient can be off by one.
template <std::floating_point T>
T floor_quotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  return std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

template <std::floating_point T>
T trunc_quotient(T a, T b) {
  return std::trunc(a / b);
}

template <std::floating_point T>
T power(T base, T exponent) {
  // Rules that take floats apart scale by whole powers of two, which need no arithmetic.
  if (base == 2 && std::abs(exponent) < 1023 &&
      static_cast<T>(static_cast<int64_t>(exponent)) == exponent)
    return static_cast<T>(std::bit_cast<double>((static_cast<int64_t>(exponent) + 1023) << 52));
  return std::pow(base, exponent);
}

// The hardware traps on a divisor of 0, and on the lowest integer over -1.
bool traps(int64_t divisor) { return divisor == 0 || divisor == -1; }
int64_t floor_quotient(int64_t a, int64_t b) {
  return traps(b) ? wrapping_mul(a, b) : floor_div(a, b);
}
int64_t trunc_quotient(int64_t a, int64_t b) { return traps(b) ? wrapping_mul(a, b) : a / b; }

int64_t trunc_rest(int64_t a, int64_t b) { return traps(b) ? 0 : a % b; }

template <typename T>
T modulo(T a, T b) {
  const T rest = trunc_rest(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t shift_left(int64_t x, int64_t bits) {
  return bits < 0 || bits > 63 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(x) << bits);
}

int64_t shift_right(int64_t x, int64_t bits) { return x >> (bits < 0 || bits > 63 ? 63 : bits); }

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result = wrapping_mul(result, base);
    base = wrapping_mul(base, base);
  }
  return result;
}

}  // namespace

template <typename T>
void apply_unary(Unary::Kind kind, DType dtype, const T* x, std::span<T> out) {
  for (size_t k = 0; k < out.size(); ++k) {
    if constexpr (std::is_integral_v<T>) {
      out[k] = evaluate(kind, dtype, x[k]);
    } else {
      out[k] = static_cast<T>(evaluate(kind, x[k]));
    }
  }
}

template <typename T>
bool apply_binary(Binary::Kind kind, const T* a, const T* b, std::span<T> out) {
  const auto each = [&](auto function) {
    for (size_t k = 0; k < out.size(); ++k) out[k] = static_cast<T>(function(a[k], b[k]));
    return true;
  };
  const auto bitwise = [&]([[maybe_unused]] auto function) {
    if constexpr (std::is_integral_v<T>) each(function);
    return true;
  };
  const auto dividing = [&](T (*function)(T, T)) {
    const bool defined =
        !std::is_integral_v<T> || std::find(b, b + out.size(), 0) == b + out.size();
    return each(function) && defined;
  };
  switch (kind) {
    case Binary::Add: return each([](T x, T y) { return wrapping_add(x, y); });
    case Binary::Sub: return each([](T x, T y) { return wrapping_add(x, wrapping_mul<T>(y, -1)); });
    case Binary::Mul: return each([](T x, T y) { return wrapping_mul(x, y); });
    case Binary::Div: return each(std::divides{});
    case Binary::FloorDiv: return dividing(floor_quotient);
    case Binary::TruncDiv: return dividing(trunc_quotient);
    case Binary::Mod: return dividing(modulo);
    case Binary::Fmod: return dividing(trunc_rest);
    case Binary::Atan2: return each([](T x, T y) { return std::atan2(x, y); });
    case Binary::Pow: return each([](T x, T y) { return power(x, y); });
    case Binary::Min: return each([](T x, T y) { return beats(y, x, false) ? y : x; });
    case Binary::Max: return each([](T x, T y) { return beats(y, x, true) ? y : x; });
    case Binary::And: return bitwise(std::bit_and{});
    case Binary::Or: return bitwise(std::bit_or{});
    case Binary::Xor: return bitwise(std::bit_xor{});
    case Binary::ShiftLeft: return bitwise(shift_left);
    case Binary::ShiftRight: return bitwise(shift_right);
    case Binary::Equal: return each(std::equal_to{});
    case Binary::NotEqual: return each(std::not_equal_to{});
    case Binary::Less: return each(std::less{});
    case Binary::LessEqual: return each(std::less_equal{});
  }
  return true;
}

template void apply_unary(Unary::Kind, DType, const float*, std::span<float>);
template void apply_unary(Unary::Kind, DType, const double*, std::span<double>);
template void apply_unary(Unary::Kind, DType, const int64_t*, std::span<int64_t>);
template bool apply_binary(Binary::Kind, const float*, const float*, std::span<float>);
template bool apply_binary(Binary::Kind, const double*, const double*, std::span<double>);
template bool apply_binary(Binary::Kind, const int64_t*, const int64_t*, std::span<int64_t>);

template <typename T>
void sort_positions(const prim::Sort& op, const T* row, std::span<int64_t> positions) {
  const auto precedes = [&](int64_t a, int64_t b) {
    return beats(row[op.descending ? a : b], row[op.descending ? b : a], true);
  };
  std::iota(positions.begin(), positions.end(), 0);
  const int64_t count = op.count.value();
  const auto first = positions.begin();
  if (op.kind == prim::Sort::Stable) {
    std::sort(first, positions.end(),
              [&](int64_t a, int64_t b) { return precedes(a, b) || (a < b && !precedes(b, a)); });
  } else if (count * 64 <= std::ssize(positions)) {
    // Which of several equal elements win follows from these algorithms, and from this threshold.
    std::partial_sort(first, first + count, positions.end(), precedes);
  } else {
    std::nth_element(first, first + count - 1, positions.end(), precedes);
    if (op.kind == prim::Sort::Top) std::sort(first, first + count - 1, precedes);
  }
}

template void sort_positions(const prim::Sort&, const double*, std::span<int64_t>);
template void sort_positions(const prim::Sort&, const int64_t*, std::span<int64_t>);

int64_t checked_index(int64_t index, int64_t size, bool wraps) {
  if (index >= size || index < (wraps ? -size : 0)) fail_on_index(index, size);
  return index < 0 ? index + size : index;
}

void fail_on_index(int64_t index, int64_t size) {
  fail(ErrorKind::InvalidArgument, "index {} is out of range for a dimension of size {}", index,
       size);
}

void fail_on_division_by_zero() {
  fail(ErrorKind::InvalidArgument, "an integer is divided by zero");
}

}  // namespace taper
