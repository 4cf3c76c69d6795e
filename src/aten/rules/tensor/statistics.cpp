// Variance, and its relatives.
#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

enum Spread : uint8_t { Variance, Deviation };

template <Spread kSpread, bool kWithMean>
Values spread(Value x, const MaybeDims& dims, optional<Value> correction, bool keepdim) {
  const Dims axes = or_all(x, dims);
  const Value lost = correction ? cast(*correction, x.dtype()) : scalar(x, 1);
  const Value freedom = clamp(size_like(x, count_along(x, axes)) - lost, 0, kInfinity);
  const Value centered = x - mean(x, axes);
  const Value variance = total(centered * centered, axes, keepdim) / freedom;
  Values results = {kSpread == Variance ? variance : sqrt(variance)};
  if (kWithMean) results.push_back(reduce_dims(prim::Reduce::Mean, x, axes, keepdim));
  return results;
}

/// In the older overloads, the flag `unbiased` is a correction of 0 or 1.
template <Spread kSpread, bool kWithMean>
void add_spread(Rules& rules, Rules::Names of_all, Rules::Names along_dims) {
  rules.add(along_dims, spread<kSpread, kWithMean>);
  rules.add(of_all, [](Value x, Value unbiased) {
    return spread<kSpread, kWithMean>(x, {}, unbiased, false);
  });
}

/// Each row is a variable, and each column an observation.
Value covariance_matrix(Value x, const Size& correction, optional<Value> frequencies,
                        optional<Value> importances) {
  x = with_rank(to_float(x), 2);
  const auto or_ones = [&](optional<Value> given) {
    return given ? ravel(cast(*given, x.dtype())) : full(x, {x.size(1)}, 1);
  };
  const Value weights = or_ones(frequencies) * or_ones(importances);
  const Value weight = sum(weights, {0});
  const Value lost = size_like(x, correction) * (sum(weights * or_ones(importances), {0}) / weight);
  const Value centered = x - (sum(x * weights, {1}) / weight);
  return matmul(centered, transpose(centered * weights, 0, 1)) / clamp(weight - lost, 0, kInfinity);
}

Value without_single_variable_axes(Value matrix) {
  return matrix.size(0) == 1 ? reshape(matrix, {}) : matrix;
}

Value correlation(Value x) {
  const Value covariances = covariance_matrix(x, 1, {}, {});
  const Value variable = iota(x.builder(), covariances.size(0));
  const Value deviations = sqrt(gather(covariances, 0, {variable, variable}));
  return without_single_variable_axes(
      clamp(covariances / unsqueeze(deviations, 1) / deviations, -1, 1));
}

}  // namespace

void add_statistics_rules(Rules& rules) {
  add_spread<Variance, false>(rules, "var", "var.dim var.correction");
  add_spread<Variance, true>(rules, "var_mean", "var_mean.dim var_mean.correction");
  add_spread<Deviation, false>(rules, "std", "std.dim std.correction");
  add_spread<Deviation, true>(rules, "std_mean", "std_mean.dim std_mean.correction");

  rules.add("cov", [](Value x, const Size& correction, optional<Value> frequencies,
                      optional<Value> importances) {
    return without_single_variable_axes(covariance_matrix(x, correction, frequencies, importances));
  });
  rules.add("corrcoef", correlation);
}

}  // namespace taper::aten::tensor
