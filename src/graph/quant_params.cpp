#include "graph/quant_params.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"

namespace taper {
namespace {

/// A float32 constant of x's rank. Unlike `scalar`, it needs no view that folding would replace, so
/// an expression that is built of these can be built again to recognize it.
Value number_beside(Value x, double number) {
  return x.builder().constant(narrow<double>({number}, DType::Float32, Dims(x.rank(), 1)));
}

bool holds(DType dtype, double number) {
  return std::trunc(number) == number && range_of(dtype).contains(truncate_to_integer(number));
}

}  // namespace

Bounds range_of(DType dtype) {
  if (dtype == DType::UInt8) return {0, UINT8_MAX};
  const int64_t highest = INT64_MAX >> (64 - (8 * element_size(dtype)));
  return {-highest - 1, highest};
}

Value quantize(Value x, const QuantTensors& quant, const prim::Quantize& op) {
  return x.builder().add(op, {x, quant.scale, quant.zero_point});
}

Value dequantize(Value x, const QuantTensors& quant) {
  return x.builder().add(prim::Dequantize{}, {x, quant.scale, quant.zero_point});
}

QuantTensors per_tensor_quant(Value x, QuantParams params) {
  return {number_beside(x, params.scale), number_beside(x, params.zero_point)};
}

QuantTensors choose_quant_tensors(Value x, const Dims& axes, Bounds range, double epsilon) {
  const auto low = static_cast<double>(range.min);
  const auto high = static_cast<double>(range.max);
  const Value lowest = clamp(reduce(prim::Reduce::Min, x, axes), -kInfinity, 0);
  const Value highest = clamp(reduce(prim::Reduce::Max, x, axes), 0, kInfinity);
  const Value scale = clamp((highest - lowest) / number_beside(x, high - low), epsilon, kInfinity);
  return {scale,
          clamp(number_beside(x, low) - unary(prim::Unary::Round, lowest / scale), low, high)};
}

QuantParams choose_quant_params(const prim::FakeQuantize& op, float lowest, float highest) {
  const auto steps = static_cast<float>(op.steps);
  lowest = std::min(lowest, 0.0F);
  const float scale =
      std::max((std::max(highest, 0.0F) - lowest) / steps, static_cast<float>(op.epsilon));
  return {scale, std::clamp(-std::nearbyint(lowest / scale), 0.0F, steps)};
}

bool is_whole(const Graph& graph, NodeId id, DType dtype) {
  id = behind_views(graph, id);
  const auto* limits = graph[id].op.as<prim::Clamp>();
  if (limits == nullptr || !holds(dtype, limits->low) || !holds(dtype, limits->high)) return false;
  const Node& difference = graph[graph[id].operands[0]];
  return difference.op == prim::Binary{prim::Binary::Sub} &&
         splat_value(graph, difference.operands[0]) == limits->low &&
         graph[difference.operands[1]].op == prim::Unary{prim::Unary::Round};
}

std::optional<QuantParams> quant_params_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.op.is<prim::Quantize, prim::Dequantize>()) return std::nullopt;
  const DType dtype = graph[node.op.is<prim::Quantize>() ? id : node.operands[0]].type.dtype;
  const std::optional<double> scale = splat_value(graph, node.operands[1]);
  const std::optional<double> zero_point = splat_value(graph, node.operands[2]);
  if (element_size(dtype) != 1 || !scale || !zero_point) return std::nullopt;
  const QuantParams params{static_cast<float>(*scale), static_cast<float>(*zero_point)};
  const bool is_usual =
      params.scale > 0 && std::isnormal(params.scale) && holds(dtype, *zero_point);
  return is_usual ? std::optional(params) : std::nullopt;
}

}  // namespace taper
