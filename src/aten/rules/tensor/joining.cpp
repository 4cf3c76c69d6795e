// Operators that build a tensor from copies of others.
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

Values in_common_dtype(Values parts) {
  DType dtype = DType::Bool;
  for (const Value& part : parts) dtype = promote_types(dtype, part.dtype());
  for (Value& part : parts) part = cast(part, dtype);
  return parts;
}

Value cat(Values parts, int64_t dim) {
  parts = in_common_dtype(parts);
  // For old code's sake, PyTorch lets a tensor of shape [0] join anything.
  const auto is_placeholder = [](Value part) { return part.shape() == Shape{0}; };
  if (!parts.empty() && std::ranges::all_of(parts, is_placeholder)) return parts[0];
  std::erase_if(parts, is_placeholder);
  return concat(parts, dim);
}

/// Vectors join along the only axis that they have.
template <int kRank, int64_t kAxis>
Value cat_at_least(Values parts) {
  for (Value& part : parts) part = at_least<kRank>(part);
  return cat(parts, !parts.empty() && parts[0].rank() == 1 ? 0 : kAxis);
}

Value column_stack(Values parts) {
  for (Value& part : parts) part = part.rank() < 2 ? unsqueeze(ravel(part), 1) : part;
  return cat(parts, 1);
}

Value block_diagonal(Values blocks) {
  Size width = 0;
  for (Value& block : blocks) {
    block = with_rank(block, 2);
    width = width + block.size(1);
  }
  for (Size left = 0; Value & block : blocks) {
    const Size right = left + block.size(1);
    block = pad(block, 1, left, width - right);
    left = right;
  }
  return cat(blocks, 0);
}

Value repeat(Value x, const Shape& counts) {
  x = with_rank(x, std::ssize(counts));
  for (int64_t axis = 0; axis < std::ssize(counts); ++axis) {
    if (counts[axis] == 1) continue;
    x = flatten(repeat_each(unsqueeze(x, axis), axis, counts[axis]), axis, axis + 1);
  }
  return x;
}

/// Each position k, `counts[k]` times over. It counts the runs that end at or before each place.
Value repeated_positions(Value counts, const optional<Size>& output_size) {
  counts = as_index(counts);
  check(counts >= 0, "a number of repeats is negative");
  const Value needed = total(counts, {0});
  const Size length = output_size ? *output_size : to_size(needed, {.min = 0});
  if (output_size)
    check(equal(needed, size_like(needed, length)), "the repeats do not add up to output_size");
  const Value ends = tally(running_sum(counts, 0), length + 1, scalar(counts, 1));
  return running_sum(drop_last(ends, 0), 0);
}

Value line_to_repeat(Value x, optional<int64_t> dim) { return dim ? with_rank(x, 1) : ravel(x); }

Value repeat_by_tensor(Value x, Value counts, optional<int64_t> dim,
                       const optional<Size>& output_size) {
  x = line_to_repeat(x, dim);
  const int64_t axis = dim.value_or(0);
  return gather(x, axis, {repeated_positions(expand(counts, {x.size(axis)}), output_size)});
}

Value roll(Value x, const Shape& shifts, const Dims& dims) {
  if (dims.empty()) return reshape(roll(ravel(x), shifts, {0}), x.shape());
  require(shifts.size() == dims.size(), "there must be a shift for each dimension");
  for (size_t k = 0; k < dims.size() && element_count(x) != 0; ++k) {
    const Size size = x.size(dims[k]);
    const Size moved = min(shifts[k] - (floor_div(shifts[k], max(size, 1)) * max(size, 1)), size);
    if (moved == 0) continue;
    x = concat({slice(x, dims[k], size - moved, moved), slice(x, dims[k], 0, size - moved)},
               dims[k]);
  }
  return x;
}

Value kronecker_product(Value a, Value b) {
  const int64_t rank = std::max(a.rank(), b.rank());
  const DType dtype = result_type({a, b});
  a = with_rank(cast(a, dtype), rank);
  b = with_rank(cast(b, dtype), rank);
  Shape outer;
  Shape inner;
  Shape merged;
  for (int64_t axis = 0; axis < rank; ++axis) {
    outer.insert(outer.end(), {a.size(axis), 1});
    inner.insert(inner.end(), {1, b.size(axis)});
    merged.push_back(a.size(axis) * b.size(axis));
  }
  return reshape(times(reshape(a, outer), reshape(b, inner)), merged);
}

Value cartesian_product(const Values& vectors) {
  return vectors.size() == 1 ? vectors[0] : flatten(stack(meshgrid(vectors), -1), 0, -2);
}

Value combinations(Value x, int64_t count, bool with_replacement) {
  require(count >= 0 && count <= kMaxRank, "cannot combine {} elements", count);
  if (count == 0) return slice(x, 0, 0, 0);
  const Values grid = meshgrid(Values(count, positions_along(x, 0)));
  Value ascends = full(to_bool(x), grid[0].shape(), 1);
  for (int64_t k = 1; k < count; ++k)
    ascends = ascends & (with_replacement ? grid[k - 1] <= grid[k] : grid[k - 1] < grid[k]);
  return gather(x, 0, {stack(nonzero_coordinates(ascends), 1)});
}

Value vandermonde(Value x, const optional<Size>& columns, bool increasing) {
  x = with_rank(to_accumulator(x), 1);
  const Value exponents = cast(iota(x.builder(), columns.value_or(x.size(-1))), x.dtype());
  return pow(unsqueeze(x, -1), increasing ? exponents : flip(exponents, 0));
}

}  // namespace

void add_joining_rules(Rules& rules) {
  rules.add("cat concat concatenate", cat);
  rules.add("stack _stack",
            [](const Values& parts, int64_t dim) { return stack(in_common_dtype(parts), dim); });
  rules.add("vstack row_stack", cat_at_least<2, 0>);
  rules.add("hstack", cat_at_least<1, 1>);
  rules.add("dstack", cat_at_least<3, 2>);
  rules.add("column_stack", column_stack);
  rules.add("block_diag", block_diagonal);

  rules.add("repeat", repeat);
  rules.add("tile", [](Value x, Shape counts) {
    counts.insert(counts.begin(), std::max<int64_t>(x.rank() - std::ssize(counts), 0), 1);
    return repeat(x, counts);
  });
  rules.add("repeat_interleave.Tensor", repeated_positions);
  rules.add("repeat_interleave.self_Tensor", repeat_by_tensor);
  rules.add("repeat_interleave.self_int", [](Value x, const Size& count, optional<int64_t> dim,
                                             const optional<Size>& /*output_size*/) {
    return repeat_each(line_to_repeat(x, dim), dim.value_or(0), count);
  });
  rules.add("roll", roll);

  rules.add("kron", kronecker_product);
  rules.add("cartesian_prod", cartesian_product);
  rules.add("combinations", combinations);
  rules.add("vander", vandermonde);
  rules.add("linalg_vander",
            [](Value x, const optional<Size>& columns) { return vandermonde(x, columns, true); });
}

}  // namespace taper::aten::tensor
