// Operators that give a result for every prefix of a dimension.
#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "graph/composite.h"

namespace taper::aten::tensor {
namespace {

Value as_scan(Value definition, prim::Scan::Kind kind, Value x, int64_t dim) {
  if (x.rank() == 0) return definition;
  return composite(definition, prim::Scan{kind, wrap_axis(dim, x.rank())}, {x});
}

Value running_product(Value x, int64_t dim, MaybeDType dtype) {
  x = to_accumulator(x, dtype);
  // As in PyTorch, float64 gives room to products that leave the range of x only for a while.
  const Value products = running(is_float(x.dtype()) ? to_double(x) : x, dim, times);
  return as_scan(cast(products, x.dtype()), prim::Scan::Product, x, dim);
}

/// Of equal elements the last wins, and NaN beats every number.
template <bool kLargest>
Values running_extreme(Value x, int64_t dim) {
  const auto better = [](const Values& earlier, const Values& later) -> Values {
    const Value wins =
        is_nan(later[0]) | (kLargest ? later[0] >= earlier[0] : later[0] <= earlier[0]);
    return {select(wins, later[0], earlier[0]), select(wins, later[1], earlier[1])};
  };
  if (x.rank() == 0) return {x, integer(x.builder(), 0)};
  const Value found = running({x, expand(positions_along(x, dim), x.shape())}, dim, better)[1];
  const Value positions =
      as_scan(found, kLargest ? prim::Scan::ArgMax : prim::Scan::ArgMin, x, dim);
  return {take_along(x, dim, positions), positions};
}

}  // namespace

void add_cumulative_rules(Rules& rules) {
  rules.add("cumsum", [](Value x, int64_t dim, MaybeDType dtype) {
    return running_sum(to_accumulator(x, dtype), dim);
  });
  rules.add("cumprod", running_product);
  rules.add("cummax", running_extreme<true>);
  rules.add("cummin", running_extreme<false>);
  rules.add("logcumsumexp _logcumsumexp", [](Value x, int64_t dim) {
    return as_scan(running(x, dim, log_add_exp), prim::Scan::LogSumExp, x, dim);
  });
}

}  // namespace taper::aten::tensor
