#include "openvino/translate/accurate_sums.h"

#include <algorithm>
#include <ranges>

#include "passes/long_sums.h"
#include "passes/patterns.h"

namespace taper::openvino {
namespace {

using prim::Binary;
using prim::Reduce;

/// Up to this many terms, a layer's own sum errs by 4e-5 at most.
constexpr int64_t kOneLayer = 4 * kShortSum;
/// Along the last axis, softmaxes and norms keep a sum in each lane of a vector.
constexpr int64_t kLanes = 8;
/// OpenVINO's matmuls add in blocks, unless they have one column.
constexpr int64_t kLongestMatMul = kShortSum * kShortSum;

/// A length that divides the axis spares padding it.
Size block_length(const Size& length) {
  constexpr int64_t kLongest = kShortSum / 2;
  for (int64_t block = kLongest; length.is_fixed() && block >= kLongest / 8; --block) {
    if (length.value() % block == 0) return block;
  }
  return kLongest;
}

/// Shortens an axis to the sums of its blocks.
Value sum_blocks(Value x, int64_t axis) {
  const Size length = x.size(axis);
  const Size blocks = ceil_div(length, block_length(length));
  const Size block = min(length, block_length(length));
  prim::Pad padding{Shape(x.rank()), Shape(x.rank()), 0};
  padding.after[axis] = (blocks * block) - length;
  const Value split = unflatten(x.builder().add(padding, {x}), axis, {blocks, block});
  return squeeze(sum(split, {axis + 1}), {axis + 1});
}

/// One axis at a time. The reshapes between the sums keep OpenVINO from merging them.
Value sum_in_stages(Value x, const Dims& axes) {
  constexpr int kMostSplits = 2;
  Shape shape = x.shape();
  for (const int64_t axis : axes | std::views::reverse) {
    for (int k = 0; k < kMostSplits && x.size(axis).bounds().max > kShortSum; ++k)
      x = sum_blocks(x, axis);
    x = squeeze(sum(x, {axis}), {axis});
    shape[axis] = 1;
  }
  return reshape(x, shape);
}

Value mean_in_stages(Value x, const Dims& axes) {
  Value count = scalar(x, 1);
  for (const int64_t axis : axes) count = count * size_like(x, x.size(axis));
  return sum_in_stages(x, axes) / count;
}

/// A mean is off by some roundings at the size of its terms, which is much for data far from zero,
/// or flat. The mean of what it leaves is that error.
Value accurate_reduction(const Reduce& op, Value x) {
  const Value deviations = is(x, Binary::Mul) && x.operand(0) == x.operand(1) ? x.operand(0) : x;
  if (deviations != x && is(deviations, Binary::Sub) &&
      deviations.operand(1) == mean_in_stages(deviations.operand(0), op.axes)) {
    const Value centered = deviations - mean_in_stages(deviations, op.axes);
    x = centered * centered;
  }
  return op.kind == Reduce::Sum ? sum_in_stages(x, op.axes) : mean_in_stages(x, op.axes);
}

/// A layer norm is given centered rows, so that its own mean is only the error of the first.
Value accurate_norm(const prim::Norm& op, Values in, bool is_long) {
  const Dims last = {in[0].rank() - 1};
  if (!is_long) {
    if (op.centered) in[0] = in[0] - mean(in[0], last);
    return in[0].builder().add(op, in);
  }
  Value x = in[0];
  for (int repetition = 0; op.centered && repetition < 2; ++repetition)
    x = x - mean_in_stages(x, last);
  x = x * rsqrt(mean_in_stages(x * x, last) + op.epsilon);
  if (splat_value(in[1]) != 1) x = x * in[1];
  return splat_value(in[2]) == 0 ? x : x + in[2];
}

/// The error of a softmax's sum is common to all its probabilities, so their own sum shows it.
Value renormalized(const prim::Softmax& op, Value x) {
  if (op.kind == prim::Softmax::Log) return x - log(sum_in_stages(exp(x), {op.axis}));
  return x / sum_in_stages(x, {op.axis});
}

Value accurate_form(Value x) {
  const int64_t terms = x.is_constant() ? 0 : most_terms(x.builder().graph(), x.id());
  if (terms == 0) return x;
  if (const auto* op = x.as<prim::Norm>())
    return accurate_norm(*op, x.operands(), terms > kLanes * kOneLayer);
  if (const auto* op = x.as<Reduce>()) {
    // OpenVINO's mean of nothing is 0, where PyTorch's is NaN.
    const auto may_be_empty = [&](int64_t axis) {
      return x.operand(0).size(axis).bounds().min <= 0;
    };
    const bool may_lack_terms =
        op->kind == Reduce::Mean && std::ranges::any_of(op->axes, may_be_empty);
    return terms > kOneLayer || may_lack_terms ? accurate_reduction(*op, x.operand(0)) : x;
  }
  if (terms <= kOneLayer) return x;
  if (const auto* op = x.as<prim::Softmax>())
    return op->axis == x.rank() - 1 && terms <= kLanes * kOneLayer ? x : renormalized(*op, x);
  if (x.as<prim::MatMul>() != nullptr && x.size(-1) == 1 && terms > kLanes * kOneLayer)
    return sum_in_stages(x.operand(0) * transpose(x.operand(1), -2, -1), {x.rank() - 1});
  return x;
}

}  // namespace

Graph with_accurate_sums(const Graph& graph) {
  return rebuild(graph, [&](Builder& builder, NodeId id, const Values& operands) {
    return accurate_form(add_copy(builder, graph[id].op, operands));
  });
}

std::string why_sums_unsupported(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const int64_t terms = most_terms(graph, id);
  // PyTorch keeps running sums in float64, and a phase or a position needs every digit of them.
  bool is_long = node.op.is<prim::CumSum>() && terms > kShortSum;
  if (node.op.is<prim::Pool, prim::Resize, prim::Convolution>()) is_long = has_long_sums(graph, id);
  // A length with no limit passes, or no matmul over a dynamic axis would be taken.
  if (node.op.is<prim::MatMul>() && node.type.shape.back() != 1)
    is_long = terms > kLongestMatMul && terms != kUnbounded;
  return is_long ? kWhyLongSums : "";
}

}  // namespace taper::openvino
