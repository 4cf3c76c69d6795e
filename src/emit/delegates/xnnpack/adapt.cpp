#include "emit/delegates/xnnpack/adapt.h"

#include <algorithm>
#include <utility>

#include "emit/delegates/xnnpack/support.h"
#include "passes/decompose.h"
#include "passes/patterns.h"
#include "passes/simplify_quantized.h"

namespace taper::emit::xnnpack {
namespace {

using namespace prim;

bool takes(Value x) { return why_unsupported(x.builder().graph(), x.id()).empty(); }

Rewritten use_all_of_int8(Value x, const Uses& /*uses*/) {
  const std::optional<QuantParams> quant_params = quant_params_of(x);
  if (!quant_params || x.is_constant()) return std::nullopt;
  if (x.as<Dequantize>() != nullptr)
    return x.operand(0).dtype() == DType::UInt8 ? Rewritten(with_other_sign(x)) : std::nullopt;
  const Quantize& op = *x.as<Quantize>();
  const Quantize whole{DType::Int8, INT8_MIN, INT8_MAX};
  if (op.dtype != DType::Int8 || op == whole) return std::nullopt;
  const auto real = [&](int64_t steps) {
    return (static_cast<float>(steps) - quant_params->zero_point) * quant_params->scale;
  };
  return quantize(clamp(x.operand(0), real(op.low), real(op.high)), quant_tensors_of(x), whole);
}

/// A matmul of rows that were flattened. XNNPACK takes them as they were, which needs no reshape
/// of dynamic sizes, and brings the matmul next to its activation.
Rewritten unflatten_rows(Value x, const Uses& uses) {
  if (x.as<Reshape>() == nullptr || x.rank() < 3) return std::nullopt;
  Value linear = x.operand(0);
  if (linear.rank() != 2 || linear.size(1) != x.size(-1) || !uses.is_single(linear))
    return std::nullopt;
  Rewritten bias;
  if (is(linear, Binary::Add) && linear.operand(1).is_constant() &&
      linear.operand(1).shape() == Shape{1, x.size(-1)}) {
    bias = linear.operand(1);
    linear = linear.operand(0);
  }
  if (!linear_weight(x.builder().graph(), linear.id()) || !uses.is_single(linear) ||
      !takes(linear) || linear.size(1) != x.size(-1))
    return std::nullopt;
  Shape shape = x.shape();
  shape.back() = linear.operand(0).size(1);
  Value rows = reshape(linear.operand(0), shape);
  rows = view_before_dequantizing(rows).value_or(rows);
  const Value whole = matmul(rows, linear.operand(1));
  if (!takes(whole)) return std::nullopt;
  return bias ? whole + *bias : whole;
}

/// A convolution over one axis gains another, which it must keep until its epilogue is done.
Rewritten reshape_after_epilogue(Value x, const Uses& uses) {
  const std::optional<QuantParams> quant_params =
      x.as<Quantize>() != nullptr ? quant_params_of(x) : std::nullopt;
  if ((x.as<Clamp>() == nullptr && !quant_params) || x.operand(0).as<Reshape>() == nullptr ||
      !uses.is_single(x.operand(0)))
    return std::nullopt;
  const Value image = x.operand(0).operand(0);
  const Value head = image.as<Clamp>() != nullptr ? image.operand(0) : image;
  if (head.as<Convolution>() == nullptr || !uses.is_single(image)) return std::nullopt;
  return reshape(quant_params
                     ? quantize(image, per_tensor_quant(image, *quant_params), *x.as<Quantize>())
                     : x.builder().add(x.node().op, {image}),
                 x.shape());
}

Rewritten adapt_pool(Pool op, Value x) {
  if (op.kind != Pool::PaddedMean || op.ceil) return std::nullopt;
  Value image = x.operand(0);
  for (int64_t axis = 2; Window & window : op.windows)
    image =
        pad(image, axis++, std::exchange(window.pad_before, 0), std::exchange(window.pad_after, 0));
  return x.builder().add(op, {image});
}

/// The mean of a large image, as that of its rows' means.
Rewritten mean_by_rows(Value image) {
  if (!image.size(3).is_fixed()) return std::nullopt;
  const Pool rows{Pool::Mean, {{}, {.size = image.size(3).value()}}, false};
  const Value means = image.builder().add(rows, {image});
  return takes(means) ? Rewritten(mean(means, {2, 3})) : std::nullopt;
}

/// A form that XNNPACK may take of a node that it does not.
Rewritten reword(Value x) {
  const Primitive& op = x.node().op;
  const Values in = x.operands();
  if (op.is<Convolution, TransposedConvolution, Pool, Resize>() && x.rank() == 3)
    return as_two_dimensional(x);
  if (const auto* pool = op.as<Pool>()) return adapt_pool(*pool, x);
  if (op == Reduce{Reduce::Mean, {2, 3}} && x.rank() == 4) return mean_by_rows(in[0]);
  if (op.is<MatMul>() && x.rank() == 2 && !is_embedded(x.builder().graph(), in[1].id()))
    return squeeze(matmul(unsqueeze(in[0], 0), unsqueeze(in[1], 0)), {0});
  if (const auto* soft = op.as<Softmax>(); soft != nullptr && soft->kind == Softmax::Plain)
    return move_axis(softmax(Softmax::Plain, move_axis(in[0], soft->axis, -1), -1), -1, soft->axis);
  if (op == Unary{Unary::Neg}) return in[0] * -1;
  if (is(x, Binary::Pow) && number_applied(x, Binary::Pow) == 2) return in[0] * in[0];
  return std::nullopt;
}

}  // namespace

Graph settle_quantization(Graph graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) {
        return node.op.is_quantization() || !node.op.bodies().empty();
      }))
    return graph;
  transform_bodies(graph, settle_quantization);
  graph = rewrite(std::move(graph), use_all_of_int8);
  return rebuild(graph, [&](Builder& builder, NodeId id, Values operands) {
    const bool keeps_first = quantizes_dynamically(graph, id) && why_unsupported(graph, id).empty();
    for (Value& operand : std::span(operands).subspan(keeps_first ? 1 : 0)) {
      if (operand.as<FakeQuantize>() != nullptr && !operand.is_constant())
        operand = decompose_quantization(operand);
    }
    const Value x = add_copy(builder, graph[id].op, operands);
    const bool is_given_out =
        x.as<FakeQuantize>() != nullptr && std::ranges::count(graph.outputs, id) > 0;
    return is_given_out ? decompose_quantization(x) : x;
  });
}

Rewritten adapt(Value x, const Uses& uses) {
  if (x.node().op.is<Reshape, Permute>()) {
    if (const Rewritten simpler = simplify_view(x, uses); simpler && *simpler != x) return simpler;
    if (const Rewritten linear = unflatten_rows(x, uses)) return linear;
  }
  if (const Rewritten reshaped = reshape_after_epilogue(x, uses)) return reshaped;
  if (x.dtype() != DType::Float32 || takes(x)) return std::nullopt;
  if (const auto* op = x.as<Attention>()) return decompose_by_mask(*op, x.operands());
  if (const auto* op = x.as<Concat>(); op != nullptr && x.operands().size() > 5)
    return join_in_runs(x.operands(), op->axis, 5);

  const Rewritten other = x.rank() > 0 ? reword(x) : std::nullopt;
  if (!other) return std::nullopt;
  Value core = behind_views(*other);
  if (core.as<Convolution>() != nullptr) {
    // Its operands have gained an axis, and must still be seen to be quantized.
    Values operands = core.operands();
    for (Value& operand : operands) operand = view_before_dequantizing(operand).value_or(operand);
    core = x.builder().add(core.node().op, operands);
    return takes(core) ? Rewritten(reshape(core, x.shape())) : std::nullopt;
  }
  return takes(core) ? other : std::nullopt;
}

}  // namespace taper::emit::xnnpack
