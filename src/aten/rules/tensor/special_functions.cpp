// The error, gamma and Bessel functions.
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/maths.h"
#include "base/check.h"

namespace taper::aten::tensor {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

/// For arithmetic that is done once, while a rule builds its graph.
using Precise = long double;

bool is_double(Value x) { return x.dtype() == DType::Float64; }

/// f(x) for x >= 0, where f is smooth, about 1 in size, and has a limit at infinity. It is a
/// Chebyshev series in (x - 4) / (x + 4), with as many terms as the dtype can tell apart.
Value approximate(Precise (*f)(Precise), Value x) {
  constexpr int kNodes = 64;
  constexpr double kMiddle = 4;
  std::vector<Precise> series(kNodes);
  for (int node = 0; node < kNodes; ++node) {
    const Precise angle = std::numbers::pi_v<Precise> * (node + 0.5L) / kNodes;
    const Precise sample = f(kMiddle * (1 + std::cos(angle)) / (1 - std::cos(angle)));
    for (int k = 0; k < kNodes; ++k) series[k] += sample * std::cos(k * angle) * 2 / kNodes;
  }
  while (std::abs(series.back()) < (is_double(x) ? 0x1p-55 : 0x1p-26)) series.pop_back();

  // Clenshaw's recurrence.
  const Value twice = 2 - (4 * kMiddle / (x + kMiddle));
  Value last = scalar(x, 0);
  Value before = last;
  for (size_t k = series.size() - 1; k > 0; --k)
    before = std::exchange(last, (twice * last) - before + static_cast<double>(series[k]));
  return (((twice * last) + static_cast<double>(series[0])) * 0.5) - before;
}

// The error function

Precise precise_erfcx(Precise x) {
  if (x < 4) return std::exp(x * x) * std::erfc(x);
  Precise fraction = x;
  for (int k = 64; k > 0; --k) fraction = x + (0.5L * k / fraction);
  return std::numbers::inv_sqrtpi_v<Precise> / fraction;
}

/// exp(x^2) erfc(x), for x >= 0.
Value erfcx(Value x) {
  return approximate([](Precise at) { return precise_erfcx(at) * (at + 0.5L); }, x) / (x + 0.5);
}

Value erfc(Value x) { return select(x < 0.5, 1 - erf(x), exp(-x * x) * erfcx(abs(x))); }

/// The x >= 0 with erf(x) = `inside` and erfc(x) = `outside`. The smaller of the two is the more
/// precise, so Newton's method follows that one from Winitzki's approximation.
Value invert_erf(Value inside, Value outside) {
  constexpr double kShape = 0.147;
  const Value is_central = inside < 0.5;
  const Value depth = -select(is_central, log1p(-inside * inside), log(outside * (inside + 1)));
  const Value offset = (2 / (pi * kShape)) - (depth * 0.5);
  Value x = sqrt(abs(sqrt((offset * offset) + (depth / kShape)) - offset));
  for (int step = 0; step < (is_double(x) ? 3 : 2); ++step) {
    const Value tail = erfcx(x);
    const Value miss = select(is_central, (inside - erf(x)) * exp(x * x),
                              (log(tail) - log(outside) - (x * x)) * tail);
    x = x + (miss * (0.5 / inv_sqrtpi));
  }
  return select(equal(outside, 0), kInfinity, x);
}

Value erfinv(Value y) {
  const Value x = invert_erf(abs(y), 1 - abs(y));
  return select(y < 0, -x, x);
}

Value normal_quantile(Value p) {
  const Value x = invert_erf(abs((p * 2) - 1), minimum(p, 1 - p) * 2) * sqrt2;
  return select(p < 0.5, -x, x);
}

Value log_normal_cdf(Value x) {
  const Value t = x / sqrt2;
  return select(x < -1, log(erfcx(abs(t)) * 0.5) - (t * t), log1p(erfc(t) * -0.5));
}

// The gamma function. Its recurrence moves an argument up to where Stirling's series converges
// fast, and cancels digits on the way, so it takes float64.

constexpr int kStirlingFrom = 12;
/// The Bernoulli numbers B2, B4 and so on.
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6};

/// The sum over even n of weight(n) B(n) / x^n.
Value bernoulli_series(Value x, double (*weight)(double n)) {
  const Value ratio = 1 / (x * x);
  Value series = scalar(x, 0);
  for (int k = std::ssize(kBernoulli); k > 0; --k)
    series = (series + (kBernoulli[k - 1] * weight(2 * k))) * ratio;
  return series;
}

Value log_gamma(Value x) {
  const Value positive = select(x < 0, 1 - x, x);
  Value rising = positive;
  for (int k = 1; k < kStirlingFrom; ++k) rising = rising * (positive + k);
  const Value is_small = positive < kStirlingFrom;
  const Value z = select(is_small, positive + kStirlingFrom, positive);
  const Value stirling = ((z - 0.5) * log(z)) - z + (std::log(2 * pi) / 2) +
                         (z * bernoulli_series(z, [](double n) { return 1 / (n * (n - 1)); }));
  const Value direct = stirling - select(is_small, log(rising), 0);
  const Value reflected = log(pi / abs(sin((x - round(x)) * pi))) - direct;
  const Value result = select(x < 0, reflected, select(equal(x, 1) | equal(x, 2), 0, direct));
  return select(is_infinite(x), kInfinity, result);
}

Value digamma(Value x) {
  const Value positive = select(x < 0, 1 - x, x);
  const Value z = positive + kStirlingFrom;
  Value direct = log(z) - (0.5 / z) - bernoulli_series(z, [](double n) { return 1 / n; });
  for (int k = 1; k < kStirlingFrom; ++k) direct = direct - (1 / (positive + k));
  direct = direct - (1 / positive);
  const Value fraction = x - round(x);
  return select(x < 0, select(equal(fraction, 0), kNaN, direct - (pi / tan(fraction * pi))),
                direct);
}

Value multivariate_log_gamma(Value x, int64_t dimensions) {
  require(dimensions > 0, "the number of dimensions must be positive");
  const Value offsets = along_axis(to_double(iota(x.builder(), dimensions)) * 0.5, 0, x.rank() + 1);
  const Value terms = log_gamma(to_double(x) - offsets) + (offsets * std::log(pi));
  return cast(squeeze(sum(terms, {0}), {0}), float_type(x.dtype()));
}

template <Value (*kFunction)(Value)>
Value in_double(Value x) {
  return cast(kFunction(to_double(x)), float_type(x.dtype()));
}

// Modified Bessel functions of the first kind

/// exp(-x) I(x) of order 0 or 1, from the power series or from the asymptotic one.
Precise precise_scaled_bessel(int order, Precise x) {
  const bool is_near = x < 30;
  Precise term = is_near ? std::exp(-x) * std::pow(x / 2, order)
                         : 1 / std::sqrt(2 * std::numbers::pi_v<Precise> * x);
  Precise series = term;
  for (int k = 1; k < 60; ++k) {
    const int odd = (2 * k) - 1;
    term *= is_near ? x * x / (4 * k * (k + order)) : ((odd * odd) - (4 * order)) / (8 * k * x);
    series += term;
  }
  return series;
}

Value scaled_bessel_i1(Value x) {
  const auto level = [](Precise at) {
    return precise_scaled_bessel(1, at) * std::pow(at + 1, 1.5L) / at;
  };
  const Value shifted = abs(x) + 1;
  return select(is_infinite(x), 0, approximate(level, abs(x)) * (x / shifted) / sqrt(shifted));
}

template <Value (*kScaled)(Value)>
Value unscaled(Value x) {
  return kScaled(x) * exp(abs(x));
}

template <Value (*kFunction)(Value)>
Value of_float(Value x) {
  return kFunction(to_float(x));
}

}  // namespace

Value scaled_bessel_i0(Value x) {
  const auto level = [](Precise at) { return precise_scaled_bessel(0, at) * std::sqrt(at + 1); };
  return approximate(level, abs(x)) / sqrt(abs(x) + 1);
}

void add_special_function_rules(Rules& rules) {
  rules.add("erf special_erf", of_float<erf>);
  rules.add("erfc special_erfc", of_float<erfc>);
  rules.add("special_erfcx", [](Value x) {
    x = to_float(x);
    return select(x < 0, (exp(x * x) * 2) - erfcx(abs(x)), erfcx(abs(x)));
  });
  rules.add("erfinv special_erfinv", of_float<erfinv>);
  rules.add("special_ndtr", [](Value x) { return erfc(to_float(x) / -sqrt2) * 0.5; });
  rules.add("special_log_ndtr", of_float<log_normal_cdf>);
  rules.add("special_ndtri", of_float<normal_quantile>);

  rules.add("lgamma special_gammaln", in_double<log_gamma>);
  rules.add("mvlgamma special_multigammaln", multivariate_log_gamma);
  rules.add("digamma special_digamma special_psi", in_double<digamma>);

  rules.add("i0 special_i0 special_modified_bessel_i0", of_float<unscaled<scaled_bessel_i0>>);
  rules.add("special_i1 special_modified_bessel_i1", of_float<unscaled<scaled_bessel_i1>>);
  rules.add("special_i0e", of_float<scaled_bessel_i0>);
  rules.add("special_i1e", of_float<scaled_bessel_i1>);
}

}  // namespace taper::aten::tensor
