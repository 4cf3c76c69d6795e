// Finds attention in the matmuls, masks and softmax that it was taken apart into.
#include <cmath>

#include "passes/patterns.h"

namespace taper {
namespace {

using prim::Binary;
using prim::Softmax;
using prim::Unary;

/// Strips multiplications and divisions by a number from `x`, and applies them to `scale`.
Value without_scale(Value x, double& scale, const Uses& uses) {
  while (uses.is_single(x)) {
    const std::optional<double> divisor = number_applied(x, Binary::Div);
    const std::optional<double> factor = divisor ? 1 / *divisor : number_applied(x, Binary::Mul);
    if (!factor || !std::isnormal(*factor)) break;
    scale *= *factor;
    x = x.operand(0);
  }
  return x;
}

/// The keys or values before each head was repeated for a group of query heads.
Value without_repeated_heads(Value x) {
  if (x.as<prim::Cast>() != nullptr) return cast(without_repeated_heads(x.operand(0)), x.dtype());
  if (x.as<prim::Reshape>() == nullptr || x.operand(0).as<prim::Expand>() == nullptr) return x;
  const Value wide = x.operand(0);
  const Value grouped = wide.operand(0);
  if (wide.rank() != 5 ||
      grouped.shape() != Shape{x.size(0), wide.size(1), 1, x.size(2), x.size(3)} ||
      wide.size(1) * wide.size(2) != x.size(1)) {
    return x;
  }
  return squeeze(grouped, {2});
}

/// An operand of attention with one batch axis. Nothing if it broadcasts along only some of the
/// scores' batch axes.
Rewritten with_one_batch_axis(Value x, Value scores) {
  const int64_t batch_axes = scores.rank() - 3;
  if (batch_axes <= 1) return with_rank(x, 4);
  x = with_rank(x, scores.rank());
  const Shape batch(x.shape().begin(), x.shape().begin() + batch_axes);
  if (element_count(batch) != 1 && !std::equal(batch.begin(), batch.end(), scores.shape().begin()))
    return std::nullopt;
  return flatten(x, 0, batch_axes - 1);
}

}  // namespace

/// The shape that a `bmm` had its batch axes from shows in the view after it. Where that has merged
/// with other views, as with a single query, it shows in the softmax before it.
Rewritten restore_batch_axes(Value x, const Uses& uses) {
  const bool is_view = x.as<prim::Reshape>() != nullptr;
  const Value bmm = is_view ? x.operand(0) : x;
  if (bmm.as<prim::MatMul>() == nullptr || bmm.rank() != 3 || !uses.is_single(bmm) ||
      bmm.operand(0).size(0) != bmm.operand(1).size(0) || element_count(x.shape()) == 0)
    return std::nullopt;
  const Value left = bmm.operand(0);
  const bool follows_softmax =
      left.as<prim::Reshape>() != nullptr && left.operand(0).as<Softmax>() != nullptr;
  if (!is_view && !follows_softmax) return std::nullopt;
  const Value stacked = is_view ? x : left.operand(0);
  if (stacked.rank() <= 3 || stacked.size(-2) != bmm.size(1) ||
      stacked.size(-1) != (is_view ? bmm : left).size(2))
    return std::nullopt;

  const Shape batch(stacked.shape().begin(), stacked.shape().end() - 2);
  const auto restored = [&](Value operand) {
    const Value result = unflatten(operand, 0, batch);
    return simplify_view(result, uses).value_or(result);
  };
  return reshape(matmul(restored(left), restored(bmm.operand(1))), x.shape());
}

/// select(not(any(not(x == -inf))), 0, softmax(x))
Rewritten recognize_safe_softmax(Value x, const Uses& /*uses*/) {
  if (x.as<prim::Select>() == nullptr || splat_value(x.operand(1)) != 0) return std::nullopt;
  const Value probabilities = x.operand(2);
  if (!is_kind<Softmax>(probabilities, Softmax::Plain) || !is(x.operand(0), Unary::Not) ||
      probabilities.shape() != x.shape())
    return std::nullopt;
  const int64_t axis = probabilities.as<Softmax>()->axis;
  const Value any = x.operand(0).operand(0);
  const auto* reduction = any.as<prim::Reduce>();
  if (reduction == nullptr || *reduction != prim::Reduce{prim::Reduce::Max, {axis}})
    return std::nullopt;
  // An axis that may be empty is padded.
  const auto* pad = any.operand(0).as<prim::Pad>();
  const Value open = pad != nullptr && pad->value == 0 ? any.operand(0).operand(0) : any.operand(0);
  if (!is(open, Unary::Not)) return std::nullopt;
  const Value masked = open.operand(0);
  if (number_applied(masked, Binary::Equal) != -kInfinity ||
      masked.operand(0) != probabilities.operand(0))
    return std::nullopt;
  return softmax(Softmax::Safe, probabilities.operand(0), axis);
}

/// select(max(scores) == -inf, 0, softmax(scores)), or the same around attention, with its mask.
Rewritten recognize_fully_masked_rows(Value x, const Uses& uses) {
  if (x.as<prim::Select>() == nullptr || splat_value(x.operand(1)) != 0 ||
      number_applied(x.operand(0), Binary::Equal) != -kInfinity)
    return std::nullopt;
  const Value largest = x.operand(0).operand(0);
  const Value plain = x.operand(2);
  if (plain.shape() != x.shape() || !uses.is_single(plain)) return std::nullopt;
  const auto is_largest_of = [&](Value scores, int64_t axis) {
    const auto* reduction = largest.as<prim::Reduce>();
    return reduction != nullptr && *reduction == prim::Reduce{prim::Reduce::Max, {axis}} &&
           largest.operand(0) == scores;
  };
  if (const auto* op = plain.as<Softmax>();
      op != nullptr && op->kind == Softmax::Plain && is_largest_of(plain.operand(0), op->axis))
    return softmax(Softmax::Safe, plain.operand(0), op->axis);
  if (const auto* op = plain.as<prim::Attention>();
      op != nullptr && is_largest_of(plain.operand(3), 3))
    return x.builder().add(prim::Attention{op->scale, true}, plain.operands());
  return std::nullopt;
}

Rewritten recognize_attention(Value x, const Uses& uses) {
  if (x.as<prim::MatMul>() == nullptr) return std::nullopt;
  const Value probabilities = x.operand(0);
  const auto* softmax = probabilities.as<Softmax>();
  if (softmax == nullptr || softmax->kind == Softmax::Log || softmax->axis != x.rank() - 1 ||
      !uses.is_single(probabilities))
    return std::nullopt;

  const Value logits = probabilities.operand(0);
  std::vector<std::pair<Value, Value>> readings = {{logits, scalar(x, 0)}};
  if (is(logits, Binary::Add) && uses.is_single(logits)) {
    readings = {{logits.operand(0), logits.operand(1)}, {logits.operand(1), logits.operand(0)}};
  }
  for (const auto& [scaled, mask] : readings) {
    double scale = 1;
    const Value scores = without_scale(scaled, scale, uses);
    if (scores.as<prim::MatMul>() == nullptr || !uses.is_single(scores) ||
        scores.shape() != logits.shape())
      continue;
    Values in;
    for (const Value operand :
         {without_scale(scores.operand(0), scale, uses),
          transpose(without_scale(scores.operand(1), scale, uses), -2, -1), x.operand(1), mask}) {
      if (const Rewritten batched = with_one_batch_axis(operand, scores)) in.push_back(*batched);
    }
    if (in.size() < 4) continue;
    const Value q = in[0], k = in[1], v = in[2];
    const bool heads_match = k.size(1) == v.size(1) && (k.size(1) == q.size(1) || k.size(1) == 1);
    if (!heads_match || q.size(0) != k.size(0) || q.size(0) != v.size(0) || k.size(1) == 0)
      continue;
    const prim::Attention op{scale, softmax->kind == Softmax::Safe};
    return reshape(x.builder().add(op, in), x.shape());
  }
  return std::nullopt;
}

Rewritten simplify_attention(Value x, const Uses& uses) {
  if (x.as<prim::Attention>() == nullptr) return std::nullopt;
  prim::Attention op = *x.as<prim::Attention>();
  std::vector<Value> operands = x.operands();
  operands[0] = without_scale(operands[0], op.scale, uses);
  operands[1] = without_scale(operands[1], op.scale, uses);
  if (operands[3].as<prim::Expand>() != nullptr) operands[3] = operands[3].operand(0);
  const Value k = without_repeated_heads(operands[1]);
  const Value v = without_repeated_heads(operands[2]);
  if (k.size(1) == v.size(1)) {
    operands[1] = k;
    operands[2] = v;
  }
  return x.builder().add(op, operands);
}

}  // namespace taper
