#include <cmath>

#include "engines/graphs/graphs.h"

namespace taper::test {
namespace {

using prim::Pool;
using prim::Reduce;
using prim::Resize;
using prim::Softmax;

/// One axis may be long.
Dims random_shape(Case& c) {
  Dims shape(c.between(1, 4));
  for (int64_t& size : shape) size = c.between(1, 5);
  shape[c.between(0, std::ssize(shape) - 1)] = c.between(1, c.one_of({20, 150, 2500}));
  return shape;
}

/// Sometimes replaces the rare values above 2.5 with NaN or an infinity.
Value with_rare_specials(Case& c, Value x) {
  return c.chance(0.3)
             ? select(x > 2.5, scalar(x, c.one_of<double>({NAN, kInfinity, -kInfinity})), x)
             : x;
}

Value random_indices(Case& c, const Dims& shape, int64_t size, bool wraps) {
  std::vector<int64_t> values(product(shape));
  for (int64_t& value : values) value = c.between(wraps ? -size : 0, size - 1);
  return c.input(integers(shape, values));
}

}  // namespace

Values random_pool(Case& c) {
  Pool op{c.one_of({Pool::Max, Pool::Mean, Pool::PaddedMean}),
          std::vector<prim::Window>(c.between(1, 3)), c.chance()};
  Dims image = {c.between(1, 2), c.between(1, 50)};
  for (prim::Window& window : op.windows) {
    const int64_t size = c.between(1, 4);
    const int64_t padding = c.between(0, size / 2);
    window = {size, c.between(1, 3), op.kind == Pool::Max ? c.between(1, 2) : 1, padding, padding};
    image.push_back(window.span() + c.between(0, 20 / std::ssize(op.windows)));
  }
  return {c.builder.add(op, {with_rare_specials(c, c.strided_input(image))})};
}

Values random_resize(Case& c) {
  Resize op{c.one_of({Resize::Nearest, Resize::NearestExact, Resize::Linear, Resize::Cubic,
                      Resize::Area}),
            {},
            {},
            false};
  op.align_corners = (op.kind == Resize::Linear || op.kind == Resize::Cubic) && c.chance();
  Dims image = {c.between(1, 2), c.between(1, 20)};
  for (int64_t axes = c.between(1, 3); axes > 0; --axes) {
    image.push_back(c.between(1, 9));
    op.sizes.emplace_back(c.between(1, 20));
    op.factors.push_back(0);
  }
  const Value y = c.builder.add(op, {c.strided_input(image)});
  return {c.chance() ? y : -y};
}

Values random_softmax(Case& c) {
  Value x = with_rare_specials(c, c.strided_input(random_shape(c))) - c.one_of({0.0, 5000.0});
  if (c.chance(0.3))
    x = select(c.input(fixed_dims(x.shape()), DType::Bool), x, scalar(x, -kInfinity));
  return {softmax(c.one_of({Softmax::Plain, Softmax::Safe, Softmax::Log}), x,
                  c.between(0, x.rank() - 1))};
}

Values random_norm(Case& c) {
  const Dims shape = random_shape(c);
  const Value x = c.strided_input(shape) + c.one_of({0.0, 10.0});
  return {c.builder.add(prim::Norm{c.chance(), 1e-3},
                        {x, c.weight({shape.back()}), c.strided_input({shape.back()})})};
}

Values random_reduction(Case& c) {
  const DType dtype = c.one_of(
      {DType::Float32, DType::Float32, DType::Float32, DType::Int64, DType::Int8, DType::Bool});
  Value x = c.strided_input(
      c.chance(0.1) ? Dims{c.between(1, 3), c.between(2, 40), 700} : random_shape(c), dtype);
  if (is_float(dtype)) x = with_rare_specials(c, x);
  Dims axes = c.random_order(x.rank());
  axes.resize(c.between(1, x.rank()));
  Reduce::Kind kind = c.one_of({Reduce::Min, Reduce::Max});
  if (dtype != DType::Bool && c.chance())
    kind = is_float(dtype) && c.chance() ? Reduce::Mean : Reduce::Sum;
  return {reduce(kind, x, axes)};
}

Values random_arg_reduce_and_cumsum(Case& c) {
  Value x =
      c.strided_input(random_shape(c), c.one_of({DType::Float32, DType::Int64, DType::Int16}));
  if (is_float(x.dtype())) x = with_rare_specials(c, x);
  const int64_t axis = c.between(0, x.rank() - 1);
  return {c.builder.add(prim::ArgReduce{c.chance(), axis}, {x}),
          c.builder.add(prim::CumSum{axis}, {x})};
}

Values random_movement(Case& c) {
  const DType dtype =
      c.one_of({DType::Float32, DType::Float32, DType::Bool, DType::Float16, DType::Int64});
  const Value x = c.strided_input(random_shape(c), dtype);
  const int64_t axis = c.between(0, x.rank() - 1);
  Dims part = fixed_dims(x.shape());
  part[axis] = c.between(0, (part[axis] + 1) / 2);
  const Value other = c.strided_input(part, dtype);
  return {concat({x, other, flip(x, axis)}, axis),
          pad(pad(x, axis, c.between(0, 2), c.between(0, 3), 1), 0, 1, 0),
          c.builder.add(prim::Update{axis, 0, c.between(1, 2)}, {x, other}),
          flatten(x, 0, -1),
          repeat_each(x, axis, 2),
          x,
          x};
}

Values random_indexing(Case& c) {
  const Value x =
      c.strided_input(random_shape(c), c.one_of({DType::Float32, DType::Int64, DType::UInt8}));
  const int64_t axis = c.between(0, x.rank() - 1);
  const bool wraps = c.chance();
  const Dims index_shape(c.between(0, 2), c.between(1, 4));
  Values indices;
  for (int64_t last = c.between(axis, x.rank() - 1), k = axis; k <= last; ++k)
    indices.push_back(random_indices(c, index_shape, x.size(k).value(), wraps));
  const Value picked = gather(x, axis, indices, wraps);
  Values operands = {x, c.strided_input(fixed_dims(picked.shape()), x.dtype())};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return {picked, c.builder.add(prim::Scatter{axis, wraps, c.chance()}, operands)};
}

}  // namespace taper::test
