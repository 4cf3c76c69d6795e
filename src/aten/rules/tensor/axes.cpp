#include "aten/rules/tensor/axes.h"

#include "base/layout.h"
#include "graph/control.h"

namespace taper::aten::tensor {
namespace {

/// `running` for an axis whose length varies, and with it the number of steps. The loop carries the
/// lag after the fields, and gathers where slices would change their sizes on every pass.
Values running_in_loop(Values fields, int64_t axis, const Combine& combine) {
  const Value index = iota(fields[0].builder(), fields[0].size(axis));
  const Value length = size_like(index, index.size(0));
  fields.push_back(scalar(index, 1));
  fields = loop({fields.back() < length, fields}, [&](const Values& carried) {
    const Value lag = carried.back();
    const Value source = maximum(index - lag, scalar(index, 0));
    const Values later(carried.begin(), carried.end() - 1);
    Values earlier;
    for (const Value& field : later) earlier.push_back(gather(field, axis, {source}));
    Values next = combine(earlier, later);
    for (size_t k = 0; k < next.size(); ++k)
      next[k] = select(positions_along(later[k], axis) < lag, later[k], next[k]);
    next.push_back(lag * 2);
    return Iteration{next.back() < length, next};
  });
  fields.pop_back();
  return fields;
}

}  // namespace

Shape resized(Value x, int64_t axis, const Size& size) {
  Shape shape = with_rank(x, 1).shape();
  shape[wrap_axis(axis, x.rank())] = size;
  return shape;
}

Value positions_along(Value x, int64_t axis) {
  return along_axis(iota(x.builder(), x.size(axis)), axis, x.rank());
}

Value drop_first(Value x, int64_t axis, const Size& count) {
  const Size dropped = min(count, x.size(axis));
  return slice(x, axis, dropped, x.size(axis) - dropped);
}

Value drop_last(Value x, int64_t axis, const Size& count) {
  return slice(x, axis, 0, x.size(axis) - min(count, x.size(axis)));
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

Values meshgrid(Values vectors) {
  Shape shape;
  for (const Value& vector : vectors) shape.push_back(element_count(vector));
  for (int64_t axis = 0; Value & vector : vectors)
    vector = expand(along_axis(vector, axis++, std::ssize(shape)), shape);
  return vectors;
}

Dims or_all(Value x, const MaybeDims& dims) {
  return dims && !dims->empty() ? *dims : identity_order(x.rank());
}

Size count_along(Value x, const Dims& axes) {
  Size count = 1;
  for (const int64_t axis : axes) count = count * with_rank(x, 1).size(axis);
  return count;
}

Value reduce_dims(prim::Reduce::Kind kind, Value x, const Dims& axes, bool keepdim) {
  const Value result = reduce(kind, x, axes);
  return keepdim ? result : squeeze(result, axes);
}

Value extreme_or(double identity, prim::Reduce::Kind kind, Value x, const Dims& axes,
                 bool keepdim) {
  for (const int64_t axis : axes) {
    if (x.rank() > 0 && may_be_zero(x.size(axis))) x = pad(x, axis, 0, 1, identity);
  }
  return reduce_dims(kind, x, axes, keepdim);
}

Value running_sum(Value x, int64_t axis) {
  const prim::CumSum op{wrap_axis(axis, x.rank())};
  return reshape(x.builder().add(op, {with_rank(x, 1)}), x.shape());
}

Values running(Values fields, int64_t axis, const Combine& combine) {
  const Size length = count_along(fields.at(0), {axis});
  if (!length.is_fixed()) return running_in_loop(fields, axis, combine);
  for (int64_t lag = 1; lag < length.value(); lag *= 2) {
    Values earlier;
    Values later;
    for (const Value& field : fields) {
      earlier.push_back(drop_last(field, axis, lag));
      later.push_back(drop_first(field, axis, lag));
    }
    const Values combined = combine(earlier, later);
    for (size_t k = 0; k < fields.size(); ++k) {
      if (combined[k] == later[k]) continue;
      fields[k] = concat({slice(fields[k], axis, 0, lag), combined[k]}, axis);
    }
  }
  return fields;
}

Value running(Value x, int64_t axis, Value (*combine)(Value, Value)) {
  return running(Values{x}, axis, [&](const Values& earlier, const Values& later) {
    return Values{combine(earlier[0], later[0])};
  })[0];
}

Size from_either_end(const Size& index, const Size& size) {
  if (always_less(index, 0)) return index + size;
  return index + (size * min(max(-index, 0), 1));
}

}  // namespace taper::aten::tensor
