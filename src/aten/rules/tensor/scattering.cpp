// Operators that write by index, and may combine the values that meet in one place.
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"
#include "base/check.h"
#include "graph/composite.h"

namespace taper::aten::tensor {
namespace {

/// Slices of a tensor along an axis, picked by a vector that may repeat itself.
struct Targets {
  int64_t axis;
  Value index;

  Value replace(Value x, Value values) const {
    return scatter({axis, false, false}, x, {index}, values);
  }
  Value add(Value x, Value values) const {
    return scatter({axis, false, true}, x, {index}, values);
  }
};

Targets targets_along(Value x, int64_t dim, Value index) {
  return {wrap_axis(dim, x.rank()), ravel(as_index(index))};
}

Value sum_at(Value x, const Targets& at, Value values, bool include_self) {
  return at.add(include_self ? x : at.replace(x, scalar(x, 0)), values);
}

Value mean_at(Value x, const Targets& at, Value values, bool include_self) {
  const Value one = scalar(at.index, 1);
  const Value arrivals = tally(at.index, x.size(at.axis), one);
  const Value terms = include_self ? arrivals + one : maximum(arrivals, one);
  const Value divisor = cast(along_axis(terms, at.axis, x.rank()), x.dtype());
  const Value sums = sum_at(x, at, values, include_self);
  return is_float(x.dtype()) ? sums / divisor : floor_divide(sums, divisor);
}

/// Sorting brings the values for each target together. A running combination within those groups
/// leaves each result in its group's last value, and the last write to a place wins.
Value combine_by_sorting(Value x, const Targets& at, Value values, Value (*combine)(Value, Value)) {
  const Value order = argsort(at.index, 0);
  const Targets grouped{at.axis, gather(at.index, 0, {order})};
  const auto within_group = [&](const Values& earlier, const Values& later) -> Values {
    return {later[0], select(equal(earlier[0], later[0]), combine(earlier[1], later[1]), later[1])};
  };
  const Values fields = {along_axis(grouped.index, at.axis, x.rank()),
                         gather(values, at.axis, {order})};
  const Value combined = running(fields, at.axis, within_group)[1];
  return grouped.replace(x, combine(gather(x, at.axis, {grouped.index}), combined));
}

Value combine_at(Value x, const Targets& at, Value values, bool include_self,
                 prim::ScatterReduce::Kind kind) {
  using enum prim::ScatterReduce::Kind;
  // Any of the values that meet in a place leaves their extreme as it is.
  if (!include_self) x = at.replace(x, kind == Product ? scalar(x, 1) : values);
  const auto combine = kind == Product ? times : kind == Min ? minimum : maximum;
  return composite(combine_by_sorting(x, at, values, combine), prim::ScatterReduce{kind, at.axis},
                   {x, values, at.index});
}

Value reduce_at(Value x, const Targets& at, Value values, std::string_view reduction,
                bool include_self) {
  if (reduction == "sum" || reduction == "add") return sum_at(x, at, values, include_self);
  if (reduction == "mean") return mean_at(x, at, values, include_self);
  if (reduction == "amax" || reduction == "max")
    return combine_at(x, at, values, include_self, prim::ScatterReduce::Max);
  if (reduction == "amin" || reduction == "min")
    return combine_at(x, at, values, include_self, prim::ScatterReduce::Min);
  require(reduction == "prod" || reduction == "multiply", "the reduction '{}' is unknown",
          reduction);
  return combine_at(x, at, values, include_self, prim::ScatterReduce::Product);
}

/// What `scatter` writes: a number everywhere, or the corner of a tensor that the index covers.
Value source_for(Value index, Value source, DType dtype) {
  index = with_rank(index, 1);
  for (int64_t axis = 0; axis < source.rank(); ++axis)
    source = slice(source, axis, 0, index.size(axis));
  return expand(cast(source, dtype), index.shape());
}

template <bool kAdds>
Value scatter_along(Value x, int64_t dim, Value index, Value source) {
  if (element_count(index) == 0) return x;
  return reshape(
      scatter({0, false, kAdds}, with_rank(x, 1), row_coordinates(x, as_index(index), dim),
              source_for(index, source, x.dtype())),
      x.shape());
}

Value scatter_reduce(Value x, int64_t dim, Value index, Value source, const std::string& reduction,
                     bool include_self) {
  if (element_count(index) == 0) return x;
  const Value whole = with_rank(x, 1);
  const int64_t axis = wrap_axis(dim, whole.rank());
  Values coordinates = row_coordinates(x, as_index(index), dim);
  const int64_t last = std::ssize(coordinates) - 1;
  // An index out of range must fail, and not reach a neighboring row.
  if (last > 0)
    coordinates.at(axis) = gather(iota(x.builder(), x.size(axis)), 0, {coordinates.at(axis)});
  Value row = coordinates[0];
  for (int64_t k = 1; k <= last; ++k) row = (row * size_like(row, x.size(k))) + coordinates[k];
  const Value values = flatten(source_for(index, source, x.dtype()), 0, last);
  return reshape(
      reduce_at(flatten(whole, 0, last), {0, ravel(row)}, values, reduction, include_self),
      x.shape());
}

Value index_reduce(Value x, int64_t dim, Value index, Value source, const std::string& reduction,
                   bool include_self) {
  return reshape(reduce_at(with_rank(x, 1), targets_along(x, dim, index), with_rank(source, 1),
                           reduction, include_self),
                 x.shape());
}

/// The true places of the mask take the elements of the source in turn.
Value masked_scatter(Value x, Value mask, Value source) {
  const Value flags = broadcast({to_bool(mask), x})[0];
  const Value ranks = reshape(running_sum(to_int64(ravel(flags)), 0), flags.shape());
  return select(flags, gather(pad(ravel(source), 0, 1, 0), 0, {ranks}), x);
}

}  // namespace

void add_scattering_rules(Rules& rules) {
  rules.add("scatter.src scatter.value", scatter_along<false>);
  rules.add("scatter_add", scatter_along<true>);
  rules.add("scatter_reduce.two", scatter_reduce);
  rules.add("scatter.reduce scatter.value_reduce",
            [](Value x, int64_t dim, Value index, Value source, const std::string& reduction) {
              return scatter_reduce(x, dim, index, source, reduction, true);
            });

  rules.add("index_copy", [](Value x, int64_t dim, Value index, Value source) {
    return reshape(targets_along(x, dim, index).replace(with_rank(x, 1), source), x.shape());
  });
  rules.add("index_add", [](Value x, int64_t dim, Value index, Value source, Operand alpha) {
    return index_reduce(x, dim, index, times(source, alpha.as(source.dtype())), "sum", true);
  });
  rules.add("index_reduce", index_reduce);
  rules.add("index_fill.int_Scalar index_fill.int_Tensor", [](Value x, int64_t dim, Value index,
                                                              Value number) {
    const prim::Scatter op{.axis = wrap_axis(dim, x.rank()), .wraps = true, .adds = false};
    return reshape(scatter(op, with_rank(x, 1), {ravel(as_index(index))}, number), x.shape());
  });

  rules.add("put", [](Value x, Value index, Value source, bool accumulate) {
    const prim::Scatter op{.axis = 0, .wraps = true, .adds = accumulate};
    return reshape(scatter(op, ravel(x), {ravel(as_index(index))}, ravel(source)), x.shape());
  });
  rules.add("masked_scatter", masked_scatter);
}

}  // namespace taper::aten::tensor
