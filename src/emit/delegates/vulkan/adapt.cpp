#include "emit/delegates/vulkan/adapt.h"

#include <algorithm>

#include "base/elements.h"
#include "base/layout.h"
#include "emit/delegates/vulkan/images.h"
#include "emit/delegates/vulkan/masks.h"
#include "emit/delegates/vulkan/operators.h"
#include "passes/decompose.h"
#include "passes/gelu_fit.h"
#include "passes/patterns.h"

namespace taper::emit::vulkan {
namespace {

using prim::Binary;
using prim::Softmax;

Value exact_gelu(Value x) {
  const Value square = x * x;
  Value polynomial = (square * kGeluFit[0]) + kGeluFit[1];
  for (const double term : std::span(kGeluFit).subspan(2))
    polynomial = (polynomial * square) + term;
  return x * sigmoid(x * polynomial);
}

/// An elementwise node whose operands do not broadcast, on vectors.
Value on_vectors(Value x) {
  Values operands = x.operands();
  for (Value& operand : operands) operand = reshape(operand, {element_count(x.shape())});
  return reshape(x.builder().add(x.node().op, operands), x.shape());
}

Rewritten adapt_binary(Binary::Kind kind, Value a, Value b) {
  if (a.dtype() == DType::Bool) return std::nullopt;
  // Drivers may assume that no value is NaN, so a test for it stays outside.
  if (a == b) return std::nullopt;
  if (kind == Binary::Equal) return (a <= b) & (b <= a);
  if (kind == Binary::NotEqual) return ~((a <= b) & (b <= a));
  if (kind == Binary::Max && is_float(a.dtype())) return -minimum(-a, -b);
  return std::nullopt;
}

/// What a node computes along some axes, from a primitive that works along the last. The other axes
/// are merged into `rows`.
Value along_rows(const Primitive& of_rows, Value result, const Dims& axes, Shape rows) {
  const Value x = result.operand(0);
  Dims order = identity_order(x.rank());
  std::erase_if(order, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  order.insert(order.end(), axes.begin(), axes.end());
  rows.push_back(element_count(permuted(x.shape(), axes)));
  const Value computed = x.builder().add(of_rows, {reshape(permute(x, order), rows)});
  return permute(reshape(computed, permuted(result.shape(), order)), inverse_permutation(order));
}

Value along_matrix_rows(const Primitive& of_rows, Value result, int64_t axis) {
  Shape others = result.shape();
  others.erase(others.begin() + axis);
  return along_rows(of_rows, result, {axis}, {element_count(others)});
}

/// The rows are spread over a texture's depth and height, in the first way that fits.
Rewritten adapt_reduce(const prim::Reduce& op, Value x, const Specs& specs) {
  if (op.kind == prim::Reduce::Product) return std::nullopt;
  const Shape& kept = x.shape();
  const Size length = element_count(permuted(x.operand(0).shape(), op.axes));
  for (int64_t split = x.rank(); split >= 0; --split) {
    const Size depth = element_count({kept.begin(), kept.begin() + split});
    const Size height = element_count({kept.begin() + split, kept.end()});
    if (fits({x.dtype(), {depth, height, length}}, kImage, specs))
      return along_rows(prim::Reduce{op.kind, {2}}, x, op.axes, {depth, height});
  }
  return std::nullopt;
}

/// ExecuTorch's RMS norm sums in float32, whatever its operand's type.
Rewritten adapt_norm(const prim::Norm& op, Value result) {
  const Values in = result.operands();
  if (!op.centered || !in[1].is_constant()) return decompose(result);
  const Value scaled =
      result.builder().add(prim::Norm{false, op.epsilon},
                           {in[0] - mean(in[0], {-1}), in[1], full(in[2], in[2].shape(), 0)});
  return splat_value(in[2]) == 0 ? scaled : scaled + in[2];
}

Rewritten adapt_softmax(const Softmax& op, Value result) {
  const Value x = result.operand(0);
  if (op.kind == Softmax::Log) return std::nullopt;
  if (op.kind == Softmax::Safe)
    return zero_fully_masked_rows(softmax(Softmax::Plain, x, op.axis), x, op.axis);
  return along_matrix_rows(Softmax{op.kind, 1}, result, op.axis);
}

/// As one vector of indices, none negative, into the first axis.
Value adapt_gather(const prim::Gather& op, Value result) {
  const Value x = result.operand(0);
  const int64_t count = std::ssize(result.operands()) - 1;
  Rewritten position;
  for (int64_t k = 0; k < count; ++k) {
    const Value size = integer(x.builder(), x.size(op.axis + k));
    Value index = result.operand(k + 1);
    if (op.wraps && bounds_of(index).min < 0)
      index = index + (cast(index < 0, DType::Int64) * size);
    position = position ? (*position * size) + index : index;
  }
  const Value table = move_axis(flatten(x, op.axis, op.axis + count - 1), op.axis, 0);
  const Value picked = gather(table, 0, {reshape(*position, {element_count(position->shape())})});
  return reshape(move_axis(picked, 0, op.axis), result.shape());
}

Rewritten adapt_concat(int64_t axis, Value x) {
  if (x.dtype() == DType::Bool) return std::nullopt;
  const Size before = element_count({x.shape().begin(), x.shape().begin() + axis});
  const Size after = element_count({x.shape().begin() + axis + 1, x.shape().end()});
  Values parts = x.operands();
  for (Value& part : parts) part = reshape(part, {before, part.size(axis), after});
  return reshape(concat(parts, 1), x.shape());
}

Rewritten adapt_update(const prim::Update& op, Value x, Value part) {
  const Size end = op.start + part.size(op.axis);
  if (op.step != 1 || !op.start.is_fixed() || !end.is_fixed()) return std::nullopt;
  return concat(
      {slice(x, op.axis, 0, op.start), part, slice(x, op.axis, end, x.size(op.axis) - end)},
      op.axis);
}

Rewritten adapt_floats(Value x, const Specs& specs) {
  const Primitive& op = x.node().op;
  const Value first = x.operand(0);

  if (is(x, prim::Unary::Gelu)) return exact_gelu(first);
  if (op.is<prim::Convolution, prim::TransposedConvolution, prim::Resize>())
    return adapt_image(x, specs);
  if (const auto* norm = op.as<prim::Norm>()) return adapt_norm(*norm, x);
  if (const auto* rows = op.as<Softmax>()) return adapt_softmax(*rows, x);
  if (const auto* attention = op.as<prim::Attention>())
    return adapt_attention(*attention, x, specs);
  if (const auto* gather = op.as<prim::Gather>()) return adapt_gather(*gather, x);
  if (const auto* update = op.as<prim::Update>()) return adapt_update(*update, first, x.operand(1));
  if (const auto* search = op.as<prim::ArgReduce>())
    return along_matrix_rows(prim::ArgReduce{search->largest, 1}, x, search->axis);
  if (const auto* sums = op.as<prim::Reduce>()) return adapt_reduce(*sums, x, specs);
  return std::nullopt;
}

}  // namespace

Rewritten adapt_refused(Value x, const Specs& specs) {
  if (x.operands().empty()) return std::nullopt;
  const Value first = x.operand(0);
  const Primitive& op = x.node().op;
  if (op.is<Binary>() ? x.rank() == 0 : op.is<prim::Unary, prim::Clamp>() && x.rank() > kFourAxes)
    return on_vectors(x);
  if (const auto* pair = x.as<Binary>()) return adapt_binary(pair->kind, first, x.operand(1));
  if (const auto* join = x.as<prim::Concat>()) return adapt_concat(join->axis, x);
  if (op.is<prim::Cast>())
    return x.dtype() == DType::Bool ? binary(Binary::NotEqual, first, scalar(first, 0))
                                    : Rewritten();
  return is_float(first.dtype()) ? adapt_floats(x, specs) : std::nullopt;
}

}  // namespace taper::emit::vulkan
