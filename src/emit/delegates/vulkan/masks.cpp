#include <algorithm>
#include <cfloat>

#include "base/elements.h"
#include "emit/delegates/vulkan/masks.h"
#include "graph/evaluate.h"
#include "passes/decompose.h"
#include "passes/patterns.h"

namespace taper::emit::vulkan {
namespace {

using prim::Binary;

/// ExecuTorch starts its search for a row's maximum just above the lowest float, and this is above
/// that.
constexpr double kRaisedMask = -3.4e38;

bool contains(Value constant, double value) {
  const Tensor elements = evaluate_constant(constant.builder().graph(), constant.id());
  return std::ranges::count(widen<double>(elements), value) > 0;
}

/// Whether the lowest float may come to x from a constant or an input, as masks do.
bool may_hold_lowest(Value x, int depth = 0) {
  constexpr int kDeepest = 8;
  const Primitive& op = x.node().op;
  if (!is_float(x.dtype()) || depth == kDeepest) return false;
  if (x.is_constant()) return contains(x, -FLT_MAX);
  if (op.is<prim::Input>()) return true;
  if (op.is<prim::Select>() && is(x.operand(0), Binary::Equal) &&
      splat_value(x.operand(0).operand(1)) == -FLT_MAX && x.operand(0).operand(0) == x.operand(2))
    return may_hold_lowest(x.operand(1), depth + 1);
  const bool passes_on = op.is_view() || op.is<prim::Select, prim::Cast, prim::Concat>() ||
                         is(x, Binary::Add) || is(x, Binary::Mul);
  return passes_on && std::ranges::any_of(x.operands(), [&](Value operand) {
           return may_hold_lowest(operand, depth + 1);
         });
}

/// A row of nothing but the lowest float gives equal weights in PyTorch, and zeros in ExecuTorch.
Value raise_lowest(Value x, const Specs& specs) {
  if (specs.effective(x.dtype()) != DType::Float32 || !may_hold_lowest(x)) return x;
  return select(equal(x, scalar(x, -FLT_MAX)), scalar(x, kRaisedMask), x);
}

}  // namespace

Value guard_softmax(const prim::Softmax& op, Value scores, const Specs& specs) {
  return softmax(op.kind, raise_lowest(scores, specs), op.axis);
}

Value adapt_attention(const prim::Attention& op, Value x, const Specs& specs) {
  Values operands = x.operands();
  operands[3] = raise_lowest(operands[3], specs);
  return decompose_by_mask(op, operands);
}

}  // namespace taper::emit::vulkan
