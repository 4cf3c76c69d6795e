// Operators that combine the elements along some dimensions.
#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"

namespace taper::aten {
namespace {

using prim::Reduce;
using std::optional;
using MaybeDims = optional<Dims>;
using MaybeDType = optional<DType>;

/// No dimensions, and an empty list of them, both mean all.
Dims or_all(Value x, const MaybeDims& dims) {
  return dims && !dims->empty() ? *dims : identity_order(x.rank());
}

Value reduce_dims(Reduce::Kind kind, Value x, const Dims& axes, bool keepdim) {
  const Value result = reduce(kind, x, axes);
  return keepdim ? result : squeeze(result, axes);
}

/// Sums of integers and bools are int64.
Value widened(Value x, MaybeDType dtype) {
  return cast(x, dtype.value_or(is_float(x.dtype()) ? x.dtype() : DType::Int64));
}

Value sum_dims(Value x, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  return reduce_dims(Reduce::Sum, widened(x, dtype), or_all(x, dims), keepdim);
}

Value mean_dims(Value x, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  return reduce_dims(Reduce::Mean, cast(x, dtype.value_or(x.dtype())), or_all(x, dims), keepdim);
}

template <Reduce::Kind kKind>
Value extreme(Value x, const Dims& dims, bool keepdim) {
  return reduce_dims(kKind, x, or_all(x, dims), keepdim);
}

template <Reduce::Kind kKind>
Value position_of_extreme(Value x, optional<int64_t> dim, bool keepdim) {
  const Value line = dim ? with_rank(x, 1) : flatten(x, 0, -1);
  const int64_t axis = wrap_axis(dim.value_or(0), line.rank());
  const Value position = x.builder().add(prim::ArgReduce{kKind == Reduce::Max, axis}, {line});
  return reshape(position, extreme<kKind>(x, dim ? Dims{*dim} : Dims{}, keepdim).shape());
}

template <Reduce::Kind kKind>
Values extreme_and_position(Value x, int64_t dim, bool keepdim) {
  return {extreme<kKind>(x, {dim}, keepdim), position_of_extreme<kKind>(x, dim, keepdim)};
}

/// `any` is the maximum and `all` the minimum. Here an empty list of dimensions means none.
template <Reduce::Kind kKind>
Value truth(Value x, const MaybeDims& dims, bool keepdim) {
  const Dims axes = dims.value_or(identity_order(x.rank()));
  const DType dtype = x.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool;
  if (element_count(x.shape()) == 0) {
    const Value zeros = reduce_dims(Reduce::Sum, cast(x, DType::Int64), axes, keepdim);
    return full(cast(x, dtype), zeros.shape(), kKind == Reduce::Min ? 1 : 0);
  }
  return cast(reduce_dims(kKind, cast(x, DType::Bool), axes, keepdim), dtype);
}

Value variance(Value x, const MaybeDims& dims, optional<double> correction, bool keepdim) {
  const Dims axes = or_all(x, dims);
  Size count = 1;
  for (const int64_t axis : axes) count = count * with_rank(x, 1).size(axis);
  const Value freedom =
      clamp(cast(integer(x.builder(), count), x.dtype()) - correction.value_or(1), 0, kInfinity);
  const Value centred = x - mean(x, axes);
  return reduce_dims(Reduce::Sum, centred * centred, axes, keepdim) / freedom;
}

Value variance_by_bias(Value x, const MaybeDims& dims, bool unbiased, bool keepdim) {
  return variance(x, dims, unbiased ? 1 : 0, keepdim);
}

Value vector_norm(Value x, double order, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  x = cast(x, dtype.value_or(x.dtype()));
  const Dims axes = or_all(x, dims);
  const auto total = [&](Value terms) { return reduce_dims(Reduce::Sum, terms, axes, keepdim); };
  const auto power = [](Value base, double n) {
    return binary(prim::Binary::Pow, base, scalar(base, n));
  };
  if (order == 0) return total(cast(cast(x, DType::Bool), x.dtype()));
  if (order == 1) return total(abs(x));
  if (order == 2) return sqrt(total(x * x));
  if (std::abs(order) == kInfinity)
    return reduce_dims(order > 0 ? Reduce::Max : Reduce::Min, abs(x), axes, keepdim);
  return power(total(power(abs(x), order)), 1 / order);
}

Value diff(Value x, int64_t times, int64_t dim, optional<Value> prepend, optional<Value> append) {
  if (times == 0) return x;
  const DType dtype = promote_types(
      x.dtype(), promote_types(prepend.value_or(x).dtype(), append.value_or(x).dtype()));
  x = cast(x, dtype);
  if (prepend) x = concat({cast(*prepend, dtype), x}, dim);
  if (append) x = concat({x, cast(*append, dtype)}, dim);
  for (; times > 0 && x.size(dim) != 0; --times) {
    const Size length = x.size(dim) - 1;
    x = binary(dtype == DType::Bool ? prim::Binary::Xor : prim::Binary::Sub,
               slice(x, dim, 1, length), slice(x, dim, 0, length));
  }
  return x;
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules.add("sum.dim_IntList", sum_dims);
  rules.add("sum", [](Value x, MaybeDType dtype) { return sum_dims(x, {}, false, dtype); });
  rules.add("mean.dim", mean_dims);
  rules.add("mean", [](Value x, MaybeDType dtype) { return mean_dims(x, {}, false, dtype); });

  rules.add("amax", extreme<Reduce::Max>);
  rules.add("amin", extreme<Reduce::Min>);
  rules.add("max", [](Value x) { return extreme<Reduce::Max>(x, {}, false); });
  rules.add("min", [](Value x) { return extreme<Reduce::Min>(x, {}, false); });
  rules.add("max.dim", extreme_and_position<Reduce::Max>);
  rules.add("min.dim", extreme_and_position<Reduce::Min>);
  rules.add("argmax", position_of_extreme<Reduce::Max>);
  rules.add("argmin", position_of_extreme<Reduce::Min>);

  rules.add("any.dims", truth<Reduce::Max>);
  rules.add("all.dims", truth<Reduce::Min>);
  rules.add("any.dim", [](Value x, int64_t dim, bool keepdim) {
    return truth<Reduce::Max>(x, Dims{dim}, keepdim);
  });
  rules.add("all.dim", [](Value x, int64_t dim, bool keepdim) {
    return truth<Reduce::Min>(x, Dims{dim}, keepdim);
  });
  rules.add("any", [](Value x) { return truth<Reduce::Max>(x, {}, false); });
  rules.add("all", [](Value x) { return truth<Reduce::Min>(x, {}, false); });

  rules.add("var.correction", variance);
  rules.add("var.dim", variance_by_bias);
  rules.add("var", [](Value x, bool unbiased) { return variance_by_bias(x, {}, unbiased, false); });
  rules.add("std.correction",
            [](Value x, const MaybeDims& dims, optional<double> correction, bool keepdim) {
              return sqrt(variance(x, dims, correction, keepdim));
            });
  rules.add("std.dim", [](Value x, const MaybeDims& dims, bool unbiased, bool keepdim) {
    return sqrt(variance_by_bias(x, dims, unbiased, keepdim));
  });
  rules.add("std",
            [](Value x, bool unbiased) { return sqrt(variance_by_bias(x, {}, unbiased, false)); });
  rules.add("var_mean.correction", [](Value x, const MaybeDims& dims, optional<double> correction,
                                      bool keepdim) {
    return Values{variance(x, dims, correction, keepdim), mean_dims(x, dims, keepdim, {})};
  });
  rules.add("var_mean.dim", [](Value x, const MaybeDims& dims, bool unbiased, bool keepdim) {
    return Values{variance_by_bias(x, dims, unbiased, keepdim), mean_dims(x, dims, keepdim, {})};
  });
  rules.add("linalg_vector_norm", vector_norm);

  rules.add("cumsum", [](Value x, int64_t dim, MaybeDType dtype) {
    const prim::Cumulate op{wrap_axis(dim, x.rank())};
    return reshape(x.builder().add(op, {with_rank(widened(x, dtype), 1)}), x.shape());
  });
  rules.add("diff", diff);
}

}  // namespace taper::aten
