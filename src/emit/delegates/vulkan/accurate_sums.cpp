#include "emit/delegates/vulkan/accurate_sums.h"

#include "passes/long_sums.h"
#include "passes/patterns.h"

namespace taper::emit::vulkan {

bool sums_drift(const Graph& graph, NodeId id) {
  constexpr int64_t kTermsPerThread = 4 * kShortSum;
  const Primitive& op = graph[id].op;
  if (op.is<prim::Reduce, prim::Softmax>())
    return has_long_sums(graph, id) && most_terms(graph, id) > 4 * kTermsPerThread;
  if (op.is<prim::Norm>()) return most_terms(graph, id) > 64 * 2 * kTermsPerThread;
  return has_long_sums(graph, id);
}

Rewritten reduce_by_rows(Value x) {
  const auto* op = x.as<prim::Reduce>();
  if (op == nullptr || op->axes.size() < 2) return std::nullopt;
  return reduce(op->kind, reduce(op->kind, x.operand(0), {op->axes.back()}),
                {op->axes.begin(), op->axes.end() - 1});
}

Rewritten shift_long_rows(Value x) {
  const auto* op = x.as<prim::Norm>();
  if (op == nullptr || !op->centered || most_terms(x.builder().graph(), x.id()) <= kShortSum)
    return std::nullopt;
  Values in = x.operands();
  const auto first_of = [](Value rows) { return slice(rows, -1, 0, 1); };
  if (is(in[0], prim::Binary::Sub) && in[0].operand(1) == first_of(in[0].operand(0)))
    return std::nullopt;
  in[0] = in[0] - first_of(in[0]);
  return x.builder().add(*op, in);
}

}  // namespace taper::emit::vulkan
