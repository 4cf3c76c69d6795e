#include "aten/rules/layer/maths.h"

#include <cmath>

#include "base/check.h"

namespace taper::aten::layer {
namespace {

/// The rows of a stack of matrices form one matrix.
Value as_rows(Value x) { return flatten(with_rank(x, 2), 0, -2); }

Value from_rows(Value rows, Value like) {
  Shape shape = like.shape();
  shape.back() = rows.size(1);
  return reshape(rows, shape);
}

Value scatter_into(Value x, int64_t axis, const Values& indices, Value updates, bool adds) {
  Values operands = broadcast(indices);
  const Shape shape = gather(x, axis, operands).shape();
  operands.insert(operands.begin(), {x, expand(updates, shape)});
  return x.builder().add(prim::Scatter{wrap_axis(axis, x.rank()), false, adds}, operands);
}

}  // namespace

Value iota_like(Value like, const Size& length) {
  return cast(iota(like.builder(), length), like.dtype());
}

Value pick(Value x, int64_t axis, const Size& position) {
  return squeeze(slice(x, axis, position, 1), {axis});
}

Shape sizes_from(Value x, int64_t first) {
  require(x.rank() > 0, "a rank-0 tensor has no dimension {}", first);
  return {x.shape().begin() + wrap_axis(first, x.rank()), x.shape().end()};
}

Value put(Value x, int64_t axis, const Values& indices, Value updates) {
  return scatter_into(x, axis, indices, updates, false);
}

Value put_adding(Value x, int64_t axis, const Values& indices, Value updates) {
  return scatter_into(x, axis, indices, updates, true);
}

Value p_norm(Value x, double p, const Dims& axes) {
  if (p == 0) return sum(cast(cast(x, DType::Bool), x.dtype()), axes);
  if (p == 1 || element_count(x.shape()) == 0) return sum(abs(x), axes);
  if (p == 2) return sqrt(sum(square(x), axes));
  if (std::isinf(p)) return reduce(p > 0 ? prim::Reduce::Max : prim::Reduce::Min, abs(x), axes);
  return power(sum(power(abs(x), p), axes), 1 / p);
}

Value torch_matmul(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0, "a matmul takes no scalars");
  if (b.rank() == 1) return squeeze(torch_matmul(a, unsqueeze(b, 1)), {-1});
  if (b.rank() == 2) return from_rows(matmul(as_rows(a), b), a);
  return a.rank() == 1 ? squeeze(matmul(a, b), {-2}) : matmul(a, b);
}

Value linear(Value x, Value weight, MaybeValue bias) {
  const bool bias_is_row = bias && bias->rank() == 1 && weight.rank() == 2 && x.rank() > 0;
  if (bias_is_row) return from_rows(matmul(as_rows(x), transpose(weight, 0, 1)) + *bias, x);
  const Value result = torch_matmul(x, transpose(weight, 0, -1));
  return bias ? result + *bias : result;
}

Value normalize(Value x, bool centered, double epsilon, MaybeValue weight, MaybeValue bias) {
  const auto row = [&](MaybeValue given, double absent) {
    return given ? flatten(cast(*given, x.dtype()), 0, -1) : full(x, {x.size(-1)}, absent);
  };
  return x.builder().add(prim::Norm{centered, epsilon}, {x, row(weight, 1), row(bias, 0)});
}

void refuse_training(std::string_view behavior) {
  throw Error(ErrorKind::Unsupported, fmt::format("it is in training mode, and {}", behavior), "",
              "call model.eval() before exporting");
}

}  // namespace taper::aten::layer
