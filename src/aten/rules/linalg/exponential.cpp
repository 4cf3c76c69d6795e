// The matrix exponential, by scaling and squaring: exp(A) = exp(A / 2^s)^(2^s).
#include <cmath>
#include <numbers>

#include "aten/rules/linalg/families.h"
#include "aten/rules/linalg/matrices.h"
#include "graph/control.h"

namespace taper::aten::linalg {
namespace {

/// The Taylor series, to rounding error for a norm of up to 1. As a polynomial in A^4 whose
/// coefficients are cubics in A, it takes few products (Paterson and Stockmeyer).
Value exponential_series(Value a) {
  constexpr int kTermsInBlock = 4;
  const int blocks = a.dtype() == DType::Float64 ? 5 : 3;
  const Value square = matmul(a, a);
  const Values powers = {identity_like(a), a, square, matmul(square, a)};
  const Value fourth = matmul(square, square);
  std::optional<Value> series;
  for (int degree = (blocks * kTermsInBlock) - 1; degree >= 0; --degree) {
    const int power = degree % kTermsInBlock;
    if (series && power == kTermsInBlock - 1) series = matmul(fourth, *series);
    const Value term = powers[power] * (1 / std::tgamma(degree + 1));
    series = series ? *series + term : term;
  }
  return series.value();
}

Value matrix_exponential(Value given) {
  const Value a = is_half(given.dtype()) ? cast(given, DType::Float32) : given;
  require_square(a);
  if (a.size(-1) == 1) return cast(exp(a), given.dtype());
  const Value norm = tensor::extreme_or(0, prim::Reduce::Max, sum(abs(a), {-2}), {-1}, true);
  const Value is_finite = norm < kInfinity;
  const Value halvings = select(is_finite & (norm > 1), ceil(log(norm) / std::numbers::ln2), 0);
  const auto pass_on = [](Value power, Value left) {
    return Iteration{tensor::any(tensor::ravel(left > 0), {0}), {power, left}};
  };
  const Value root = exponential_series(a * tensor::pow(2, -halvings));
  const Values last = loop(pass_on(root, halvings), [&](const Values& now) {
    return pass_on(select(now[1] > 0, matmul(now[0], now[0]), now[0]), now[1] - 1);
  });
  return cast(select(is_finite, last[0], tensor::kNaN), given.dtype());
}

}  // namespace

void add_exponential_rules(Rules& rules) {
  rules.add("linalg_matrix_exp matrix_exp", matrix_exponential);
}

}  // namespace taper::aten::linalg
