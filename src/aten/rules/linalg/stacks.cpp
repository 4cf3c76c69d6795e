#include "aten/rules/linalg/stacks.h"

#include "base/check.h"
#include "graph/composite.h"
#include "graph/control.h"

namespace taper::aten::linalg {
namespace {

/// The matrices of geometry go up to this size, and need no control flow.
constexpr int64_t kMostUnrolledSteps = 4;
/// A permuted batch stays where it lies in memory until a loop carries it. Past this many matrices,
/// having them side by side is worth the loop.
constexpr int64_t kMostUnrolledAcross = 16;
/// Rows that are longer fill vectors well enough by themselves.
constexpr int64_t kWidestAcrossBatch = 32;
/// Up to here, a chain of selections is faster than a gather.
constexpr int64_t kMostRowsSelected = 8;

}  // namespace

Batch::Batch(const Values& matrices) {
  Values leading;
  int64_t width = 0;
  for (const Value& a : matrices) {
    require_matrices(a);
    leading.push_back(full(a, {a.shape().begin(), a.shape().end() - 2}, 0));
    width = std::max(width, a.size(-1).bounds().max);
  }
  shape_ = broadcast(leading)[0].shape();
  is_innermost_ = width <= kWidestAcrossBatch && element_count(shape_).bounds().max > width;
}

Shape Batch::with_matrix(const Size& rows, const Size& columns) const {
  Shape shape = shape_;
  shape.insert(shape.end(), {rows, columns});
  return shape;
}

Value Batch::flattened(Value matrices) const {
  const Size& rows = matrices.size(-2);
  const Size& columns = matrices.size(-1);
  return reshape(expand(matrices, with_matrix(rows, columns)),
                 {element_count(shape_), rows, columns});
}

Value Batch::pack(Value matrices) const {
  const Value stack = unsqueeze(flattened(matrices), -1);
  return is_innermost_ ? transpose(stack, 0, -1) : stack;
}

Value Batch::unpack(Value stack) const {
  return reshape(is_innermost_ ? transpose(stack, 0, -1) : stack,
                 with_matrix(stack.size(kRows), stack.size(kColumns)));
}

Values Batch::factors(prim::Factorize::Kind kind, Value a, Values definitions) {
  if (a.is_constant()) return definitions;
  const prim::Factorize op{kind};
  const Value matrices = Batch({a}).flattened(a);
  const std::vector<Shape> shapes = op.factor_shapes(a.size(-2), a.size(-1));
  Values rows;
  for (size_t k = 0; k < shapes.size(); ++k)
    rows.push_back(reshape(definitions.at(k), {matrices.size(0), element_count(shapes[k])}));
  const Value all = composite(concat(rows, 1), op, {matrices});
  Size start = 0;
  for (size_t k = 0; k < shapes.size(); ++k) {
    definitions[k] = reshape(slice(all, 1, start, rows[k].size(1)), definitions[k].shape());
    start = start + rows[k].size(1);
  }
  return definitions;
}

Value Batch::applied(prim::ApplyFactors::Kind kind, Values operands, Value definition) const {
  for (Value& operand : operands) operand = flattened(operand);
  return reshape(composite(flattened(definition), prim::ApplyFactors{kind}, operands),
                 definition.shape());
}

Value zero_column(Value stack, const Size& length) {
  return full(stack, {stack.size(0), length, 1, stack.size(-1)}, 0);
}

Value rows_at(Value stack, Value numbers) {
  const Size& count = stack.size(kRows);
  if (count.is_fixed() && count.value() > 0 && count.value() <= kMostRowsSelected) {
    Value picked =
        expand(slice(stack, kRows, 0, 1), tensor::resized(stack, kRows, numbers.size(kRows)));
    for (int64_t k = 1; k < count.value(); ++k)
      picked = select(equal(numbers, static_cast<double>(k)), slice(stack, kRows, k, 1), picked);
    return picked;
  }
  const Value index = squeeze(move_axis(tensor::to_int64(numbers), -1, 1), {-1});
  return move_axis(gather(move_axis(stack, -1, 1), 0, coordinates_along(index, 2)), 1, -1);
}

Value Step::is_at(Value stack, int64_t axis) const {
  return equal(numbers_along(stack, axis), number(stack));
}

Value Step::is_before(Value stack, int64_t axis) const {
  return numbers_along(stack, axis) < number(stack);
}

Value Step::is_after(Value stack, int64_t axis) const {
  return number(stack) < numbers_along(stack, axis);
}

Value Step::line(Value stack, int64_t axis) const {
  if (index.is_constant()) return slice(stack, axis, to_size(index), 1);
  return gather(stack, axis, {unsqueeze(index, 0)});
}

Values for_each_step(const Size& count, Direction direction, Values state,
                     const std::function<Values(const Step&, const Values&)>& update) {
  Builder& builder = state.at(0).builder();
  const Value end = integer(builder, count);
  const auto step_at = [&](Value done) {
    return Step{direction == Direction::Forward ? done : end - 1 - done};
  };
  if (count.is_fixed() && count.value() <= kMostUnrolledSteps &&
      (count == 0 || state[0].size(-1).bounds().max <= kMostUnrolledAcross)) {
    for (int64_t k = 0; k < count.value(); ++k) state = update(step_at(integer(builder, k)), state);
    return state;
  }
  state.push_back(integer(builder, 0));
  state = loop({state.back() < end, state}, [&](const Values& now) {
    Values next = update(step_at(now.back()), {now.begin(), now.end() - 1});
    next.push_back(now.back() + 1);
    return Iteration{next.back() < end, next};
  });
  state.pop_back();
  return state;
}

}  // namespace taper::aten::linalg
