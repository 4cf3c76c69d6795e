#include <array>
#include <limits>

#include "base/elements.h"
#include "base/layout.h"
#include "graph/evaluate.h"
#include "graph/ops.h"
#include "openvino/translate/layers.h"
#include "openvino/translate/quantized_weights.h"

namespace taper::openvino {
namespace {

using prim::Reduce;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Port reduce(const Site& site, const char* type, Port x, const Dims& axes) {
  return site.add({type, 1, {{"keep_dims", "true"}}}, {x, site.network.integers(axes)});
}

/// The operand of a permutation that only swaps the last two axes, or else -1.
NodeId before_transposing(const Node& node) {
  const auto* permute = node.op.as<prim::Permute>();
  if (permute == nullptr) return -1;
  Dims order = identity_order(node.type.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return permute->order == order ? node.operands[0] : -1;
}

/// A weight as [N, K], which is how linear layers are stored, and how OpenVINO wants them.
Port transposed_weight(const Site& site) {
  const Dims shape = fixed_dims(site.operand(1).type.shape);
  const Dims rows = {shape.end()[-1], shape.end()[-2]};
  return site.network.constant(
      site.node.type.dtype, rows, [&graph = site.graph, id = site.node.operands[1], rows] {
        const Tensor weight = evaluate_constant(graph, id);
        const Dims& strides = weight.strides();
        return view_of(weight, {rows, {strides.end()[-1], strides.end()[-2]}});
      });
}

}  // namespace

Port layers_of(const Reduce& op, const Site& site) {
  const Port x = site.in(0);
  if (x.dtype == DType::Bool) {
    const bool wants_any = op.kind == Reduce::Max || op.kind == Reduce::Sum;
    return reduce(site, wants_any ? "ReduceLogicalOr" : "ReduceLogicalAnd", x, op.axes);
  }
  constexpr std::array kTypes = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin", "ReduceMax"};
  const Port result = reduce(site, kTypes.at(op.kind), x, op.axes);
  if (op.kind < Reduce::Min || !is_float(x.dtype)) return result;
  // OpenVINO passes over NaN, and starts from the largest finite number.
  const Port start = site.network.scalar(x.dtype, op.kind == Reduce::Max ? -kInfinity : kInfinity);
  const Port is_start = site.pair("Equal", x, start, DType::Bool);
  return site.select(
      reduce(site, "ReduceLogicalOr", site.is_nan(x), op.axes), site.network.scalar(x.dtype, kNan),
      site.select(reduce(site, "ReduceLogicalAnd", is_start, op.axes), start, result));
}

Port layers_of(const prim::CumSum& op, const Site& site) {
  return site.add({"CumSum", 3, {{"exclusive", "false"}, {"reverse", "false"}}},
                  {site.in(0), site.sizes.scalar(op.axis)});
}

Port layers_of(const prim::Softmax& op, const Site& site) {
  const bool is_log = op.kind == prim::Softmax::Log;
  const Port x = site.in(0);
  const Port probabilities =
      site.add({is_log ? "LogSoftmax" : "Softmax", is_log ? 5 : 8, {{"axis", op.axis}}}, {x});
  if (site.follows_matmul()) return probabilities;
  // A row with NaN or infinity, or with nothing but minus infinity, has no probabilities.
  const auto number = [&](double value) { return site.network.scalar(x.dtype, value); };
  const Port is_below = site.pair("Less", x, number(kInfinity), DType::Bool);
  const Port is_above = site.pair("Less", number(-kInfinity), x, DType::Bool);
  const Port has_probabilities = site.add({"LogicalAnd", 2, {{"auto_broadcast", "numpy"}}},
                                          {reduce(site, "ReduceLogicalAnd", is_below, {op.axis}),
                                           reduce(site, "ReduceLogicalOr", is_above, {op.axis})});
  return site.select(has_probabilities, probabilities, number(kNan));
}

/// These are the spellings that OpenVINO fuses.
Port layers_of(const prim::Norm& op, const Site& site) {
  Port x = site.in(0);
  const auto number = [&](double value) { return site.network.scalar(x.dtype, value); };
  if (op.centered) {
    x = site.add(
        {"MVN",
         6,
         {{"eps", op.epsilon}, {"normalize_variance", "true"}, {"eps_mode", "INSIDE_SQRT"}}},
        {x, site.network.integers({-1})});
  } else {
    const Port mean = reduce(site, "ReduceMean", site.pair("Power", x, number(2)), {-1});
    const Port root = site.add({"Sqrt"}, {site.pair("Add", mean, number(op.epsilon))});
    x = site.pair("Multiply", x, site.pair("Power", root, number(-1)));
  }
  if (!site.is_all(1, 1)) x = site.pair("Multiply", x, site.in(1));
  return site.is_all(2, 0) ? x : site.pair("Add", x, site.in(2));
}

Port layers_of(const prim::MatMul& /*op*/, const Site& site) {
  const Node& b = site.operand(1);
  const auto multiply = [&](Port right, bool is_transposed) {
    return site.add({"MatMul",
                     1,
                     {{"transpose_a", "false"}, {"transpose_b", is_transposed ? "true" : "false"}}},
                    {site.in(0), right});
  };
  if (const std::optional<Port> rows = quantized_rows(site)) return multiply(*rows, true);
  if (b.is_constant &&
      element_count(b.type.shape) == b.type.shape.end()[-1] * b.type.shape.end()[-2])
    return multiply(transposed_weight(site), true);
  const NodeId original = b.is_constant ? -1 : before_transposing(b);
  return original >= 0 ? multiply(site.port_of(original), true) : multiply(site.in(1), false);
}

Port layers_of(const prim::Attention& op, const Site& site) {
  const Port q = site.in(0);
  const Port mask = site.is_all(3, 0) ? site.network.scalar(q.dtype, 0) : site.in(3);
  return site.add({"ScaledDotProductAttention", 13, {{"causal", "false"}}},
                  {q, site.in(1), site.in(2), mask, site.network.scalar(q.dtype, op.scale)});
}

}  // namespace taper::openvino
