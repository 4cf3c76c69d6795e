#include "emit/accurate_sums.h"

#include "passes/long_sums.h"

namespace taper::emit {
namespace {

/// Along the last axis that it shortens, and then along the others.
Value lower_adaptive_pool(const prim::Resize& op, Value x) {
  int64_t axis = x.rank() - 1;
  while (axis > 2 && x.size(axis) == op.sizes[axis - 2]) --axis;
  const Size length = x.size(axis);
  const Size count = op.sizes[axis - 2];
  if (ceil_div(length, max(count, 1)).bounds().max > kShortSum && count.is_fixed()) {
    Values means;
    for (int64_t k = 0; k < count.value(); ++k) {
      const Size start = floor_div(length * k, count);
      means.push_back(
          mean(slice(x, axis, start, ceil_div(length * (k + 1), count) - start), {axis}));
    }
    x = concat(means, axis);
  } else {
    prim::Resize along = op;
    std::copy(x.shape().begin() + 2, x.shape().begin() + axis, along.sizes.begin());
    x = x.builder().add(along, {x});
  }
  return Shape(x.shape().begin() + 2, x.shape().end()) == op.sizes ? x : x.builder().add(op, {x});
}

}  // namespace

bool needs_float64(const Graph& graph, NodeId id) {
  const Primitive& op = graph[id].op;
  // Reductions need no wider copy of their operand, so float64 costs them little.
  if (op.is<prim::Reduce, prim::CumSum>()) return most_terms(graph, id) > kShortSum;
  return !op.is<prim::Norm, prim::Resize>() && has_long_sums(graph, id);
}

Rewritten lower_long_sums(Value x) {
  if (!has_long_sums(x.builder().graph(), x.id())) return std::nullopt;
  const Values in = x.operands();
  if (const auto* op = x.as<prim::Resize>()) {
    const Value pooled = lower_adaptive_pool(*op, in[0]);
    return pooled == x ? Rewritten() : pooled;
  }
  const auto* norm = x.as<prim::Norm>();
  if (norm == nullptr || !norm->centered) return std::nullopt;
  return x.builder().add(prim::Norm{false, norm->epsilon},
                         {in[0] - mean(in[0], {-1}), in[1], in[2]});
}

}  // namespace taper::emit
