// Operators that take or replace ranges of one axis. As in views.cpp, views stay views.
#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "graph/limits.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

prim::Slice python_slice(Value x, int64_t dim, const optional<Size>& start,
                         const optional<Size>& end, int64_t step) {
  require(step > 0, "the step must be positive");
  const Size& size = x.size(dim);
  // Huge numbers stand for "to the end", and would overflow.
  const int64_t longest = std::min(size.bounds().max, kLongestAxis);
  // Clamping repeats the axis's formula, so those of slices of slices would grow without limit.
  const auto abbreviated = [&](const Size& value) {
    return value.is_fixed() ? value : to_size(integer(x.builder(), value), value.bounds());
  };
  const auto clamped = [&](const Size& index) -> Size {
    if (index.bounds().min >= longest) return size;
    if (index.bounds().max < -longest) return 0;
    return abbreviated(min(max(from_either_end(abbreviated(index), size), 0), size));
  };
  const Size first = start ? clamped(*start) : 0;
  const Size covered = max((end ? clamped(*end) : size) - first, 0);
  step = std::min(step, std::max<int64_t>(longest, 1));
  return {wrap_axis(dim, x.rank()), first, abbreviated(ceil_div(covered, step)), step};
}

Value slice_between(Value x, int64_t dim, const optional<Size>& start, const optional<Size>& end,
                    int64_t step) {
  return x.builder().add(python_slice(x, dim, start, end, step), {x});
}

Value slice_scatter(Value x, Value part, int64_t dim, const optional<Size>& start,
                    const optional<Size>& end, int64_t step) {
  const prim::Slice place = python_slice(x, dim, start, end, step);
  return x.builder().add(prim::Update{place.axis, place.start, place.step},
                         {x, cast(part, x.dtype())});
}

Value narrow_to(Value x, int64_t dim, const Size& start, const Size& length) {
  return slice(x, dim, from_either_end(start, x.size(dim)), length);
}

Value select_at(Value x, int64_t dim, const Size& index) {
  return squeeze(narrow_to(x, dim, index, 1), {dim});
}

Value select_scatter(Value x, Value part, int64_t dim, const Size& index) {
  const prim::Update op{wrap_axis(dim, x.rank()), from_either_end(index, x.size(dim)), 1};
  return x.builder().add(op, {x, unsqueeze(cast(part, x.dtype()), dim)});
}

Values split_into(Value x, const Shape& lengths, int64_t dim) {
  Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice(x, dim, start, length));
    start = start + length;
  }
  return parts;
}

/// The last part takes what the others leave.
Values split_leaving_rest(Value x, int64_t count, const Size& length, int64_t dim) {
  require_few_calls(count);
  Shape lengths(std::max<int64_t>(count, 1), length);
  lengths.back() = x.size(dim) - (length * (std::ssize(lengths) - 1));
  return split_into(x, lengths, dim);
}

Values split_by_length(Value x, const Size& length, int64_t dim) {
  if (x.size(dim) == 0) return {x};
  return split_leaving_rest(x, ceil_div(x.size(dim), length).value(), length, dim);
}

Values chunk(Value x, int64_t count, int64_t dim) {
  require(count > 0, "the number of chunks must be positive");
  const Size& size = x.size(dim);
  const Size length = ceil_div(size, count);
  if (size.is_fixed() && size != 0) return split_by_length(x, length, dim);
  // A short axis would give fewer chunks, and their number cannot vary.
  const Value whole = integer(x.builder(), size);
  check(equal(whole, 0) | (size_like(whole, length * (count - 1)) < whole),
        fmt::format("the size {} does not make {} chunks", to_string(size), count));
  return split_leaving_rest(x, count, length, dim);
}

/// The first sections are longer by one if the size leaves a remainder.
Values split_into_sections(Value x, int64_t count, int64_t dim) {
  require(count > 0, "the number of sections must be positive");
  require_few_calls(count);
  Shape lengths;
  for (int64_t k = 0; k < count; ++k) lengths.push_back(ceil_div(x.size(dim) - k, count));
  return split_into(x, lengths, dim);
}

Values split_at(Value x, const Shape& cuts, int64_t dim) {
  Values parts;
  optional<Size> start;
  for (const Size& cut : cuts) {
    parts.push_back(slice_between(x, dim, start, cut, 1));
    start = cut;
  }
  parts.push_back(slice_between(x, dim, start, {}, 1));
  return parts;
}

Values split_by_tensor(Value x, Value cuts, int64_t dim) {
  if (cuts.rank() == 0) return split_into_sections(x, to_size(cuts).value(), dim);
  Shape places;
  for (int64_t k = 0; k < cuts.size(0).value(); ++k)
    places.push_back(to_size(select_at(cuts, 0, k)));
  return split_at(x, places, dim);
}

/// `hsplit` cuts a vector along the only axis that it has.
template <int64_t kAxis>
void add_numpy_split(Rules& rules, Rules::Names by_count, Rules::Names by_cuts) {
  rules.add(by_count, [](Value x, int64_t count) {
    return split_into_sections(x, count, x.rank() == 1 ? 0 : kAxis);
  });
  rules.add(by_cuts, [](Value x, const Shape& cuts) {
    return split_at(x, cuts, x.rank() == 1 ? 0 : kAxis);
  });
}

}  // namespace

void add_slicing_rules(Rules& rules) {
  rules.add("slice.Tensor", slice_between);
  rules.add("narrow", narrow_to);
  rules.add("narrow.Tensor", [](Value x, int64_t dim, Value start, const Size& length) {
    return narrow_to(x, dim, to_size(start), length);
  });
  rules.add("select.int", select_at);
  rules.add("slice_scatter", slice_scatter);
  rules.add("select_scatter", select_scatter);

  rules.add("split.Tensor unsafe_split.Tensor", split_by_length);
  rules.add("split_with_sizes split.sizes unsafe_split_with_sizes", split_into);
  rules.add("chunk unsafe_chunk", chunk);
  rules.add("tensor_split.sections", split_into_sections);
  rules.add("tensor_split.indices", split_at);
  rules.add("tensor_split.tensor_indices_or_sections", split_by_tensor);
  add_numpy_split<0>(rules, "vsplit.int", "vsplit.array");
  add_numpy_split<1>(rules, "hsplit.int", "hsplit.array");
  add_numpy_split<2>(rules, "dsplit.int", "dsplit.array");
  rules.add("unbind.int", [](Value x, int64_t dim) {
    Values parts;
    for (int64_t k = 0; k < x.size(dim).value(); ++k) parts.push_back(select_at(x, dim, k));
    return parts;
  });
}

}  // namespace taper::aten::tensor
