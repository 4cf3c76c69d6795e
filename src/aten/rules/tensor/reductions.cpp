// Sums, products, extremes and truth along some dimensions.
#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "base/layout.h"

namespace taper::aten::tensor {
namespace {

using prim::Reduce;
using std::optional;

Value sum_dims(Value x, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  if (dtype == DType::Bool) return any(to_bool(x), or_all(x, dims), keepdim);
  return total(to_accumulator(x, dtype), or_all(x, dims), keepdim);
}

Value product_dims(Value x, const Dims& dims, bool keepdim, MaybeDType dtype) {
  if (dtype == DType::Bool) return all(to_bool(x), dims, keepdim);
  return reduce_dims(Reduce::Product, to_accumulator(x, dtype), dims, keepdim);
}

Value mean_dims(Value x, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  return reduce_dims(Reduce::Mean, cast(x, dtype.value_or(x.dtype())), or_all(x, dims), keepdim);
}

Value sum_of_numbers(Value x, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  return sum_dims(select(is_nan(x), 0, x), dims, keepdim, dtype);
}

Value mean_of_numbers(Value x, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  const Value sums = sum_of_numbers(x, dims, keepdim, dtype);
  return sums / cast(sum_dims(~is_nan(x), dims, keepdim, {}), sums.dtype());
}

Value sum_to_size(Value x, const Shape& shape) {
  const Value target = with_rank(full(x, shape, 0), x.rank());
  Dims axes = identity_order(x.rank());
  std::erase_if(axes, [&](int64_t axis) { return target.size(axis) != 1; });
  return shape == x.shape() ? x : reshape(sum(to_accumulator(x), axes), shape);
}

Value log_sum_exp(Value x, const Dims& dims, bool keepdim) {
  x = to_float(x);
  const Dims axes = or_all(x, dims);
  const Value largest = extreme_or(-kInfinity, Reduce::Max, x, axes, true);
  const Value shift = select(is_infinite(largest), 0, largest);
  const Value result = log(sum(exp(x - shift), axes)) + shift;
  return keepdim ? result : squeeze(result, axes);
}

template <Reduce::Kind kKind>
Value extreme(Value x, const Dims& dims, bool keepdim) {
  return reduce_dims(kKind, x, or_all(x, dims), keepdim);
}

Values both_extremes(Value x, optional<int64_t> dim, bool keepdim) {
  const Dims dims = dim ? Dims{*dim} : Dims{};
  return {extreme<Reduce::Min>(x, dims, keepdim), extreme<Reduce::Max>(x, dims, keepdim)};
}

template <Reduce::Kind kKind>
Value position_of_extreme(Value x, optional<int64_t> dim, bool keepdim) {
  const Value line = dim ? with_rank(x, 1) : ravel(x);
  const int64_t axis = wrap_axis(dim.value_or(0), line.rank());
  const Value position = x.builder().add(prim::ArgReduce{kKind == Reduce::Max, axis}, {line});
  return reshape(position, extreme<kKind>(x, dim ? Dims{*dim} : Dims{}, keepdim).shape());
}

template <Reduce::Kind kKind>
Values extreme_and_position(Value x, int64_t dim, bool keepdim) {
  return {extreme<kKind>(x, {dim}, keepdim), position_of_extreme<kKind>(x, dim, keepdim)};
}

using Quantifier = Value (*)(Value flags, const Dims& axes, bool keepdim);

/// Here an empty list of dimensions means none.
template <Quantifier kQuantifier>
Value truth(Value x, const MaybeDims& dims, bool keepdim) {
  return cast(kQuantifier(to_bool(x), dims.value_or(identity_order(x.rank())), keepdim),
              x.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool);
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules.add("sum.dim_IntList", sum_dims);
  rules.add("sum", [](Value x, MaybeDType dtype) { return sum_dims(x, {}, false, dtype); });
  rules.add("nansum", sum_of_numbers);
  rules.add("sum_to_size", sum_to_size);
  rules.add("mean.dim", mean_dims);
  rules.add("mean", [](Value x, MaybeDType dtype) { return mean_dims(x, {}, false, dtype); });
  rules.add("nanmean", mean_of_numbers);
  rules.add("logsumexp special_logsumexp", log_sum_exp);
  rules.add("prod.dim_int", [](Value x, int64_t dim, bool keepdim, MaybeDType dtype) {
    return product_dims(x, {dim}, keepdim, dtype);
  });
  rules.add("prod",
            [](Value x, MaybeDType dtype) { return product_dims(ravel(x), {0}, false, dtype); });
  rules.add("count_nonzero.dim_IntList",
            [](Value x, const Dims& dims) { return sum_dims(to_bool(x), dims, false, {}); });
  rules.add("count_nonzero", [](Value x, optional<int64_t> dim) {
    return sum_dims(to_bool(x), dim ? Dims{*dim} : Dims{}, false, {});
  });

  rules.add("amax", extreme<Reduce::Max>);
  rules.add("amin", extreme<Reduce::Min>);
  rules.add("aminmax _aminmax.dim", both_extremes);
  rules.add("_aminmax", [](Value x) { return both_extremes(x, {}, false); });
  rules.add("max", [](Value x) { return extreme<Reduce::Max>(x, {}, false); });
  rules.add("min", [](Value x) { return extreme<Reduce::Min>(x, {}, false); });
  rules.add("max.dim", extreme_and_position<Reduce::Max>);
  rules.add("min.dim", extreme_and_position<Reduce::Min>);
  rules.add("argmax", position_of_extreme<Reduce::Max>);
  rules.add("argmin", position_of_extreme<Reduce::Min>);

  rules.add("any.dims", truth<any>);
  rules.add("all.dims", truth<all>);
  rules.add("any.dim",
            [](Value x, int64_t dim, bool keepdim) { return truth<any>(x, Dims{dim}, keepdim); });
  rules.add("all.dim",
            [](Value x, int64_t dim, bool keepdim) { return truth<all>(x, Dims{dim}, keepdim); });
  rules.add("any _is_any_true", [](Value x) { return truth<any>(x, {}, false); });
  rules.add("all _is_all_true", [](Value x) { return truth<all>(x, {}, false); });
}

}  // namespace taper::aten::tensor
