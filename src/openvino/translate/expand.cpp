#include "openvino/translate/expand.h"

#include <bit>
#include <cmath>

#include "base/elements.h"
#include "passes/decompose.h"

namespace taper::openvino {
namespace {

using prim::Binary;
using prim::Unary;

Rewritten expand_unary(Unary::Kind kind, Value x) {
  switch (kind) {
    case Unary::Trunc: return select(x < 0, ceil(x), floor(x));
    // These two keep their precision near zero.
    case Unary::Expm1: return tanh(x * 0.5) * (exp(x) + 1);
    case Unary::Log1p:
      return select(abs(x) < 0.5, unary(Unary::Atanh, x / (x + 2)) * 2, log(x + 1));
    case Unary::Neg: return is_float(x.dtype()) ? Rewritten() : 0 - x;
    default: return std::nullopt;
  }
}

/// The divisor is positive. Half a unit keeps the quotient clear of whole numbers, since OpenVINO
/// multiplies by a rounded reciprocal.
Rewritten expand_division(Binary::Kind kind, Value a, Value b) {
  if (kind < Binary::FloorDiv || kind > Binary::Fmod) return std::nullopt;
  const Value quotient =
      cast(floor((cast(a, DType::Float32) + 0.5) / cast(b, DType::Float32)), a.dtype());
  return kind <= Binary::TruncDiv ? quotient : a - (quotient * b);
}

/// OpenVINO's `TopK` does not say where NaN goes.
Value expand_search(const prim::ArgReduce& op, Value x) {
  x = cast(x, DType::Float32);
  Builder& builder = x.builder();
  const Value extreme = reduce(op.largest ? prim::Reduce::Max : prim::Reduce::Min, x, {op.axis});
  const Value positions = along_axis(iota(builder, x.size(op.axis)), op.axis, x.rank());
  const Value hits =
      select(equal(x, extreme) | is_nan(x), positions, integer(builder, x.size(op.axis)));
  return reduce(prim::Reduce::Min, hits, {op.axis});
}

Value as_positive(Value index, const Size& size, bool wraps) {
  if (!wraps || bounds_of(index).min >= 0) return index;
  return select(index < 0, index + integer(index.builder(), size), index);
}

/// Several indices become one, into their axes merged.
Rewritten expand_gather(const prim::Gather& op, const Values& operands) {
  const int64_t count = std::ssize(operands) - 1;
  if (count == 1) return std::nullopt;
  const Value x = operands[0];
  Value flat = as_positive(operands[1], x.size(op.axis), op.wraps);
  for (int64_t k = 1; k < count; ++k) {
    const Size& size = x.size(op.axis + k);
    flat = (flat * integer(x.builder(), size)) + as_positive(operands[k + 1], size, op.wraps);
  }
  return gather(flatten(x, op.axis, op.axis + count - 1), op.axis, {flat});
}

Rewritten expand_attention(const prim::Attention& op, Value result) {
  const Values in = result.operands();
  const Value q = in[0];
  const Value mask = in[3];
  Builder& builder = q.builder();
  if (op.safe) {
    const Value plain = builder.add(prim::Attention{op.scale, false}, in);
    const Value is_unmasked =
        reduce(prim::Reduce::Max, ~equal(mask, scalar(mask, -kInfinity)), {3});
    return splat_value(is_unmasked) == 1 ? plain : select(is_unmasked, plain, scalar(plain, 0));
  }
  if (q.size(1) == in[1].size(1)) return std::nullopt;
  const Size group = floor_div(q.size(1), in[1].size(1));
  // Heads that share their keys (GQA) can pass for rows of one head, which spares copying the keys.
  if (mask.size(1) == 1 && mask.size(2) == 1) {
    const Value rows = reshape(q, {q.size(0), in[1].size(1), group * q.size(2), q.size(3)});
    return reshape(builder.add(op, {rows, in[1], in[2], mask}), result.shape());
  }
  return builder.add(op, {q, repeat_each(in[1], 1, group), repeat_each(in[2], 1, group), mask});
}

Rewritten expand_node(Value x) {
  if (x.is_constant()) return std::nullopt;
  const Values in = x.operands();
  if (const auto* op = x.as<Unary>()) return expand_unary(op->kind, in[0]);
  if (const auto* op = x.as<Binary>()) return expand_division(op->kind, in[0], in[1]);
  if (const auto* op = x.as<prim::ArgReduce>()) return expand_search(*op, in[0]);
  if (const auto* op = x.as<prim::Gather>()) return expand_gather(*op, in);
  if (const auto* op = x.as<prim::Attention>()) return expand_attention(*op, x);
  if (const auto* op = x.as<prim::Resize>())
    return has_layer(*op, in[0].shape()) ? std::nullopt : decompose(x);
  if (const auto* op = x.as<prim::Update>()) {
    Builder& builder = x.builder();
    const Value steps = iota(builder, in[1].size(op->axis)) * integer(builder, op->step);
    return builder.add(prim::Scatter{op->axis, false, false},
                       {in[0], in[1], steps + integer(builder, op->start)});
  }
  return x.as<prim::Softmax>() != nullptr || x.node().op.is_quantization() ? decompose(x)
                                                                           : std::nullopt;
}

}  // namespace

bool has_layer(const prim::Resize& resize, const Shape& operand) {
  if (resize.kind == prim::Resize::Area) return true;
  if (resize.kind == prim::Resize::Cubic && resize.sizes.size() != 2) return false;
  for (size_t k = 0; k < resize.sizes.size(); ++k) {
    const Size& from = operand[k + 2];
    const Size& to = resize.sizes[k];
    const double factor = resize.factors[k];
    const int64_t times =
        from.is_fixed() && to.is_fixed() ? to.value() / from.value() : std::lround(factor);
    const bool is_multiple = to == from * times;
    // `Interpolate` goes by the ratio of the sizes. Its rounding may differ at a pixel's border,
    // and only a power of two has none.
    if (factor > 0 && !resize.align_corners &&
        !(is_multiple && factor == static_cast<double>(times)))
      return false;
    if (resize.kind < prim::Resize::Linear &&
        !(is_multiple && std::has_single_bit<uint64_t>(times)))
      return false;
  }
  return true;
}

Graph expand_for_layers(Graph graph) {
  return rewrite(std::move(graph), [](Value x, const Uses& /*uses*/) { return expand_node(x); });
}

}  // namespace taper::openvino
