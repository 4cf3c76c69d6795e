#include "aten/rules/tensor/indices.h"

#include "base/check.h"
#include "graph/composite.h"
#include "graph/control.h"

namespace taper::aten::tensor {

IndexDType unpack(Builder& /*builder*/, const Argument& argument, As<IndexDType> /*type*/) {
  const auto* given = argument.as<DType>();
  return given == nullptr ? IndexDType{} : IndexDType{*given};
}

Value as_index(Value index) {
  if (index.dtype() != DType::Int64 && index.dtype() != DType::Int32)
    unsupported("an index of {} is not supported", to_string(index.dtype()));
  return to_int64(index);
}

Value scatter(const prim::Scatter& op, Value x, const Values& indices, Value updates) {
  const Shape addressed = gather(x, op.axis, indices).shape();
  // Assigning to a subscript may bring extra leading axes of size 1.
  while (updates.rank() > std::ssize(addressed)) updates = squeeze(updates, {0});
  Values operands = {x, expand(cast(updates, x.dtype()), addressed)};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return x.builder().add(op, operands);
}

Value tally(Value bins, const Size& count, Value weights) {
  return scatter({.axis = 0, .wraps = false, .adds = true}, full(weights, {count}, 0), {bins},
                 weights);
}

Value nonzero_positions_padded(Value x) {
  const Value flags = to_bool(ravel(x));
  // Each position goes to its rank, counted from 1. Those of zeros share the spare place 0.
  const Value ranks = select(flags, running_sum(to_int64(flags), 0), 0);
  const Value tallied = tally(ranks, flags.size(0) + 1, positions_along(flags, 0));
  return composite(drop_first(tallied, 0), prim::Nonzero{}, {flags});
}

Value nonzero_positions(Value x) {
  const Value padded = nonzero_positions_padded(x);
  return slice(padded, 0, 0, to_size(sum(to_int64(to_bool(ravel(x))), {0})));
}

Values unravel(Value positions, const Shape& shape) {
  Values coordinates(shape.size(), positions);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    const Value size = size_like(positions, max(shape[axis], 1));
    coordinates[axis - 1] = floor_divide(coordinates[axis], size);
    coordinates[axis] = coordinates[axis] % size;
  }
  return coordinates;
}

Value partition_point(Value sequence, const Shape& shape,
                      const std::function<Value(Value)>& precedes) {
  const Size length = sequence.size(-1);
  // A search that has ended past the last element still reads a candidate.
  const Value padded = pad(sequence, -1, 0, 1);
  const auto halved = [&](const Values& range) -> Values {
    const Value low = range[0];
    const Value high = range[1];
    const Value middle = floor_half(low + high);
    const Value candidates =
        sequence.rank() == 1 ? gather(padded, 0, {middle}) : take_along(padded, -1, middle);
    const Value is_above = (low < high) & precedes(candidates);
    return {select(is_above, middle + 1, low), select(is_above, high, middle)};
  };

  Builder& builder = sequence.builder();
  Values range = {expand(integer(builder, 0), shape), expand(integer(builder, length), shape)};
  if (length.bounds().max < kLongestAxis) {
    for (int64_t left = length.bounds().max; left > 0; left /= 2) range = halved(range);
    return range[0];
  }
  const auto pending = [](const Values& now) {
    return Iteration{any(ravel(now[0] < now[1]), {0}), now};
  };
  return loop(pending(range), [&](const Values& now) { return pending(halved(now)); })[0];
}

}  // namespace taper::aten::tensor
