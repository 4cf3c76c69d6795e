// Operators that look elements up, or count them into bins.
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"
#include "base/check.h"
#include "graph/composite.h"

namespace taper::aten::tensor {
namespace {

using prim::Reduce;
using std::optional;

/// Where each goal would go in a sorted sequence: before its equals, or else to their right.
Value insertion_points(Value sequence, Operand goals, bool right) {
  const DType dtype = result_type({sequence, goals});
  const Value goal = goals.as(dtype);
  sequence = cast(sequence, dtype);
  // The negations send NaN to the end.
  const Value points = partition_point(sequence, goal.shape(), [&](Value candidate) {
    return right ? ~(candidate > goal) : ~(candidate >= goal);
  });
  return composite(points, prim::SearchSorted{right}, {sequence, goal});
}

Value search_sorted(Value sequence, Operand goals, bool as_int32, bool right,
                    const optional<std::string>& side, optional<Value> sorter) {
  if (sorter) sequence = take_along(sequence, -1, as_index(*sorter));
  return cast(insertion_points(sequence, goals, right || side == "right"),
              as_int32 ? DType::Int32 : DType::Int64);
}

Value contains(Value set, Value elements) {
  // Up to here, comparing with every member costs less than a search does.
  constexpr int64_t kFewMembers = 32;
  if (set.size(0).bounds().max <= kFewMembers)
    return any(equal(unsqueeze(elements, -1), set), {-1});
  const Value sorted = gather(set, 0, {argsort(set, 0)});
  const Value place = insertion_points(
      is_float(set.dtype()) ? select(is_nan(sorted), kInfinity, sorted) : sorted, elements, false);
  return (place < size_like(place, set.size(0))) &
         equal(gather(pad(sorted, 0, 0, 1), 0, {place}), elements);
}

Value is_in(Operand elements, Operand set, bool /*assume_unique*/, bool invert) {
  const DType dtype = result_type({elements, set});
  const Value found = contains(ravel(set.as(dtype)), elements.as(dtype));
  return invert ? ~found : found;
}

Value count_bins(Value bins, optional<Value> weights, const Size& fewest) {
  bins = to_int64(bins);
  const Value needed = extreme_or(-1, Reduce::Max, bins, {0}, false) + 1;
  const Size count = to_size(maximum(needed, size_like(needed, fewest)), {.min = 0});
  if (!weights || bins.size(0) == 0) return tally(bins, count, scalar(bins, 1));
  return tally(bins, count, weights->dtype() == DType::Float32 ? *weights : to_double(*weights));
}

/// The range of numbers that a histogram covers, with both of its ends.
struct Span {
  Value low;
  Value high;

  /// From the least to the greatest element of a vector, or 0 to 0 if it is empty.
  static Span of(Value x) {
    x = pad(x, 0, 0, 1 - min(x.size(0), 1));
    return {reduce_dims(Reduce::Min, x, {0}, false), reduce_dims(Reduce::Max, x, {0}, false)};
  }
  Span with_margin_if_point(double margin) const {
    const Value is_point = equal(low, high);
    return {select(is_point, low - margin, low), select(is_point, high + margin, high)};
  }
};

/// The last bin takes the span's upper end, and a spare one takes what lies outside.
Value fill_bins(Value x, const Span& span, Value bins, const Size& count, Value weights) {
  const Value spare = size_like(bins, count);
  bins = select((x >= span.low) & (x <= span.high), minimum(bins, spare - 1), spare);
  return slice(tally(bins, count + 1, weights), 0, 0, count);
}

Value count_in_equal_bins(Value x, const Size& count, Value low, Value high) {
  const Value numbers = to_float(ravel(x));
  const Span data = Span::of(numbers);
  const Value is_open = equal(to_double(low), to_double(high));
  const Span span = Span{select(is_open, data.low, cast(low, numbers.dtype())),
                         select(is_open, data.high, cast(high, numbers.dtype()))}
                        .with_margin_if_point(1);
  check(is_finite(span.low) & is_finite(span.high), "the range of a histogram is not finite");
  const Value bins =
      to_int64((numbers - span.low) * size_like(numbers, count) / (span.high - span.low));
  return cast(fill_bins(numbers, span, bins, count, scalar(bins, 1)), x.dtype());
}

Values histogram(Value x, Value edges, optional<Value> weights, bool density) {
  x = ravel(x);
  const Size count = edges.size(0) - 1;
  const Span span{slice(edges, 0, 0, 1), slice(edges, 0, count, 1)};
  const Value heights = fill_bins(x, span, insertion_points(edges, x, true) - 1, count,
                                  weights ? ravel(*weights) : scalar(x, 1));
  if (!density) return {heights, edges};
  return {heights / sum(heights, {0}) / (drop_first(edges, 0) - drop_last(edges, 0)), edges};
}

Values histogram_of_equal_bins(Value x, const Size& count, const optional<Values>& range,
                               optional<Value> weights, bool density) {
  require(!range || range->size() == 2, "a range needs two numbers");
  const Span given = range ? Span{cast(range->front(), x.dtype()), cast(range->back(), x.dtype())}
                           : Span::of(ravel(x));
  const Span span = given.with_margin_if_point(0.5);
  const Value fractions = cast(iota(x.builder(), count + 1), x.dtype()) / size_like(x, count);
  return histogram(x, lerp(span.low, span.high, fractions), weights, density);
}

}  // namespace

void add_searching_rules(Rules& rules) {
  rules.add("searchsorted.Tensor searchsorted.Scalar", search_sorted);
  rules.add("bucketize.Tensor bucketize.Scalar",
            [](Operand goals, Value boundaries, bool as_int32, bool right) {
              return search_sorted(boundaries, goals, as_int32, right, {}, {});
            });
  rules.add("isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", is_in);

  rules.add("bincount", count_bins);
  rules.add("histc", count_in_equal_bins);
  rules.add("histogram.bins_tensor", histogram);
  rules.add("histogram.bin_ct", histogram_of_equal_bins);
}

}  // namespace taper::aten::tensor
