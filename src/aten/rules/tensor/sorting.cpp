// Sorting, and the statistics that come from order. NaN is larger than every number.
#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/quickselect.h"
#include "base/check.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

enum class NaNs : uint8_t { Spread, Ignored };

Values values_and_positions(Value x, int64_t dim, Value positions) {
  return {take_along(x, dim, positions), positions};
}

Values sort(Value x, int64_t dim, bool descending) {
  return values_and_positions(x, dim, argsort(x, dim, descending));
}

Values top(Value x, const Size& count, int64_t dim, bool largest, bool in_order) {
  if (x.rank() == 0) return sort(x, dim, largest);
  const prim::Sort op{in_order ? prim::Sort::Top : prim::Sort::UnsortedTop,
                      wrap_axis(dim, x.rank()), largest, count};
  return values_and_positions(x, dim, x.builder().add(op, {x}));
}

/// The element of each line that has some place in sorted order, and its position.
/// `places` broadcasts to one for each line.
Values order_statistic(Value x, int64_t dim, Value places, bool keepdim) {
  const Value lines = with_rank(x, 1);
  const Value position = take_along(argsort(lines, dim), dim, expand(places, resized(x, dim, 1)));
  Values results = values_and_positions(lines, dim, position);
  for (Value& result : results) result = keepdim && x.rank() > 0 ? result : squeeze(result, {dim});
  return results;
}

Value count_numbers(Value x, int64_t dim) { return sum(to_int64(~is_nan(x)), {dim}); }

/// The lower of two middle elements. A NaN that spreads is the first of its line.
template <NaNs kNaNs>
Values median(Value x, int64_t dim, bool keepdim) {
  const Value numbers = count_numbers(x, dim);
  const Value length = size_like(numbers, count_along(x, {dim}));
  const Value place = kNaNs == NaNs::Spread
                          ? select(numbers < length, numbers, floor_half(length - 1))
                          : floor_half(select(numbers > 0, numbers - 1, 0));
  return order_statistic(x, dim, place, keepdim);
}

template <NaNs kNaNs>
Value median_of_all(Value x) {
  // An empty tensor gives NaN.
  const Value line =
      pad(ravel(x), 0, 0, 1 - min(element_count(x), 1), is_float(x.dtype()) ? kNaN : 0);
  return median<kNaNs>(line, 0, false)[0];
}

/// The smallest of the most frequent elements, at its last position.
Values mode(Value x, int64_t dim, bool keepdim) {
  const int64_t axis = wrap_axis(dim, x.rank());
  const Value sorted = sort(with_rank(x, 1), axis, false)[0];
  const Value place = positions_along(sorted, axis);
  const Value repeats = pad(equal(drop_first(sorted, axis), drop_last(sorted, axis)), axis, 1, 0);
  const Value run_lengths = place - running(select(repeats, 0, place), axis, maximum);
  const Value longest = x.builder().add(prim::ArgReduce{true, axis}, {run_lengths});
  return order_statistic(x, dim, longest, keepdim);
}

/// The result has the axis of `fractions`, if any, in front.
template <NaNs kNaNs>
Value quantile(Value x, Value fractions, optional<int64_t> dim, bool keepdim,
               const std::string& interpolation) {
  fractions = cast(fractions, x.dtype());
  check((fractions >= 0) & (fractions <= 1), "a quantile is not between 0 and 1");
  const Value lines = dim ? move_axis(with_rank(x, 1), *dim, -1) : ravel(x);
  const Value numbers = cast(count_numbers(lines, -1), x.dtype());
  const Value last = size_like(x, lines.size(-1) - 1);
  const Value place = kNaNs == NaNs::Spread ? select(numbers <= last, last, ravel(fractions) * last)
                                            : ravel(fractions) * clamp(numbers - 1, 0, kInfinity);

  const Value sorted = sort(lines, -1, false)[0];
  const auto at = [&](Value whole) { return take_along(sorted, -1, to_int64(whole)); };
  const auto interpolated = [&] {
    if (interpolation == "lower") return at(floor(place));
    if (interpolation == "higher") return at(ceil(place));
    if (interpolation == "nearest") return at(round(place));
    const bool is_linear = interpolation == "linear";
    require(is_linear || interpolation == "midpoint", "the interpolation '{}' is unknown",
            interpolation);
    return lerp(at(floor(place)), at(ceil(place)),
                is_linear ? place - floor(place) : scalar(x, 0.5));
  };
  Shape shape = total(x, dim ? Dims{*dim} : or_all(x, {}), keepdim).shape();
  shape.insert(shape.begin(), fractions.shape().begin(), fractions.shape().end());
  return reshape(move_axis(interpolated(), -1, 0), shape);
}

}  // namespace

void add_sorting_rules(Rules& rules) {
  rules.add("sort", sort);
  rules.add("sort.stable", [](Value x, optional<bool> /*stable*/, int64_t dim, bool descending) {
    return sort(x, dim, descending);
  });
  rules.add("msort", [](Value x) { return sort(x, 0, false)[0]; });
  rules.add("argsort", argsort);
  rules.add("argsort.stable", [](Value x, bool /*stable*/, int64_t dim, bool descending) {
    return argsort(x, dim, descending);
  });
  rules.add("topk", top);

  rules.add("kthvalue", [](Value x, const Size& k, int64_t dim, bool keepdim) {
    const Value place = integer(x.builder(), k - 1);
    const Value values = order_statistic(x, dim, place, keepdim)[0];
    const Value rows = flatten(with_rank(move_axis(with_rank(x, 1), dim, -1), 2), 0, -2);
    return Values{values, reshape(quickselect(rows, place), values.shape())};
  });
  rules.add("median", median_of_all<NaNs::Spread>);
  rules.add("median.dim", median<NaNs::Spread>);
  rules.add("nanmedian", median_of_all<NaNs::Ignored>);
  rules.add("nanmedian.dim", median<NaNs::Ignored>);
  rules.add("mode", mode);
  rules.add("quantile quantile.scalar", quantile<NaNs::Spread>);
  rules.add("nanquantile nanquantile.scalar", quantile<NaNs::Ignored>);
}

}  // namespace taper::aten::tensor
