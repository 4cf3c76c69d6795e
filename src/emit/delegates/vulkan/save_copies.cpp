#include "emit/delegates/vulkan/adapt.h"
#include "emit/delegates/vulkan/operators.h"
#include "passes/patterns.h"

namespace taper::emit::vulkan {
namespace {

/// ExecuTorch's linear layer takes a batch axis, so rows need not be stacked for it and unstacked
/// after.
Rewritten unstack_linear(Value x, const Uses& uses) {
  const Value rows = x.operand(0);
  if (x.rank() != 3 || rows.rank() != 2 || x.size(2) != rows.size(1)) return std::nullopt;
  const bool has_bias = is(rows, prim::Binary::Add) && rows.operand(1).is_constant() &&
                        rows.operand(1).size(0) == 1 && rows.operand(0).shape() == rows.shape();
  const Value linear = has_bias ? rows.operand(0) : rows;
  if (!is_linear(x.builder().graph(), linear.id()) || !uses.is_single(linear)) return std::nullopt;
  // Those with a quantized weight take none.
  if (linear.operand(1).as<prim::Dequantize>() != nullptr) return std::nullopt;
  const Value input = linear.operand(0);
  const Value result =
      matmul(reshape(input, {x.size(0), x.size(1), input.size(1)}), linear.operand(1));
  return has_bias ? result + rows.operand(1) : result;
}

/// Whether x has a first axis of size 1 that the node making it could do without.
bool ignores_first_axis(Value x) {
  if (const auto* permute = x.as<prim::Permute>()) return permute->order[0] == 0;
  if (const auto* softmax = x.as<prim::Softmax>()) return softmax->axis > 0;
  return x.node().op.is_elementwise();
}

/// Whether dropping that axis from x, and from what x is made of, ends at reshapes alone.
bool drops_axis_for_free(Value x, const Uses& uses, int depth = 0) {
  constexpr int kDeepest = 8;
  if (x.is_constant() || x.as<prim::Reshape>() != nullptr) return true;
  if (depth == kDeepest || !uses.is_single(x) || !ignores_first_axis(x)) return false;
  return std::ranges::all_of(x.operands(), [&](Value operand) {
    // An operand that broadcasts is small enough to copy.
    const bool broadcasts = x.node().op.is_elementwise() && operand.shape() != x.shape();
    return broadcasts || drops_axis_for_free(operand, uses, depth + 1);
  });
}

/// Attention on one sequence has four axes between its matmuls, which take three.
Rewritten drop_first_axis_earlier(Value x, const Uses& uses) {
  const Value wide = x.operand(0);
  if (wide.rank() != 4 || wide.size(0) != 1 ||
      x.shape() != Shape(wide.shape().begin() + 1, wide.shape().end()) ||
      !drops_axis_for_free(wide, uses))
    return std::nullopt;
  Values operands = wide.operands();
  for (Value& operand : operands) operand = squeeze(operand, {0});
  if (const auto* op = wide.as<prim::Permute>())
    return permute(operands[0], {op->order[1] - 1, op->order[2] - 1, op->order[3] - 1});
  if (const auto* op = wide.as<prim::Softmax>())
    return softmax(op->kind, operands[0], op->axis - 1);
  return x.builder().add(wide.node().op, operands);
}

}  // namespace

Rewritten save_copies(Value x, const Uses& uses) {
  if (const Rewritten simpler = simplify_view(x, uses); simpler && *simpler != x) return simpler;
  if (x.as<prim::Reshape>() == nullptr || !uses.is_single(x.operand(0))) return std::nullopt;
  const Rewritten unstacked = unstack_linear(x, uses);
  return unstacked ? unstacked : drop_first_axis_earlier(x, uses);
}

}  // namespace taper::emit::vulkan
