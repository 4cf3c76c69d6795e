#include "tools/checker/tolerance.h"

#include <algorithm>
#include <cmath>

#include "graph/quantized_weights.h"

namespace taper::checker {
namespace {

constexpr double kFloat32Tolerance = 1e-4;
constexpr double kFloat16Tolerance = 1e-2;
/// For bfloat16 and 8-bit activations. A sum that rounds the other way moves a value by a step.
constexpr double kStepTolerance = 5e-2;

/// What rounding one layer's input to 8 bits adds to its result, in norm.
constexpr double kLayerNoise = 0.015;
/// The error on other inputs, over the one that the compiler measured.
constexpr double kMargin = 3;
/// An output of zeros is off by 1 in norm, and must never pass.
constexpr double kLoosest = 0.75;

/// Of the nodes of a graph and of its bodies.
int64_t count_nodes(const Graph& graph, const std::function<bool(const Graph&, NodeId)>& test) {
  int64_t count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    count += test(graph, id) ? 1 : 0;
    for (const prim::Body& body : graph[id].op.bodies()) count += count_nodes(*body, test);
  }
  return count;
}

bool has_values(const Method& method, DType dtype, bool as_constant) {
  return count_nodes(method.graph, [&](const Graph& graph, NodeId id) {
           return graph[id].is_constant == as_constant && graph[id].type.dtype == dtype;
         }) > 0;
}

bool has_steps(const Method& method) {
  return count_nodes(method.graph, [](const Graph& graph, NodeId id) {
           return !graph[id].is_constant && graph[id].op.is<prim::Quantize, prim::FakeQuantize>();
         }) > 0;
}

int64_t count_quantized_weights(const Method& method) {
  return count_nodes(method.graph, [](const Graph& graph, NodeId id) {
    return graph[id].is_constant && graph[id].op.is<prim::Dequantize>();
  });
}

bool has_four_bit_weights(const Method& method) {
  const std::optional<Quantization>& note = method.interface.quantization;
  const auto is_narrow = [](const Graph& graph, NodeId id) {
    const std::optional<QuantizedWeight> weight = QuantizedWeight::of(graph, id, 0);
    return graph[id].op.is<prim::Unpack>() || (weight && weight->fits_in_nibbles());
  };
  return (note && note->format == "int4") || count_nodes(method.graph, is_narrow) > 0;
}

/// What the compiler's measurement allows for, if there was one.
std::optional<double> measured_limit(const Method& program) {
  const std::optional<Quantization>& note = program.interface.quantization;
  if (!note || !note->error) return std::nullopt;
  return std::clamp(kMargin * *note->error, kStepTolerance, kLoosest);
}

Tolerance rounding_tolerance(const Method& program, const Method* source, Precision precision) {
  const std::optional<Quantization>& note = program.interface.quantization;
  if (note && (note->activation_bits == 8 || has_steps(program))) {
    // The layers' errors are independent. The compiler's measurement includes them.
    const auto layers = static_cast<double>(count_quantized_weights(program));
    const double limit = std::max(2 * kLayerNoise * std::sqrt(layers), kStepTolerance);
    return {std::min(limit, measured_limit(program).value_or(kLoosest)), true};
  }
  if (has_steps(program) || (source != nullptr && has_steps(*source)) ||
      has_values(program, DType::BFloat16, false))
    return {kStepTolerance};
  // As Vulkan's `force_fp16` does.
  const bool has_rounded_weights = source != nullptr && has_values(program, DType::Float16, true) &&
                                   !has_values(*source, DType::Float16, true);
  const bool has_halves = has_rounded_weights || precision == Precision::Float16 ||
                          (note && note->activation_bits == 16) ||
                          has_values(program, DType::Float16, false);
  return {has_halves ? kFloat16Tolerance : kFloat32Tolerance};
}

bool is_quantized_since(const Method& program, const Method* source) {
  if (program.interface.quantization) return source == nullptr || !source->interface.quantization;
  // A source may spell its quantized weights as plain integers.
  return source != nullptr && count_quantized_weights(program) > 0 &&
         !has_values(*source, DType::Int8, true) && !has_values(*source, DType::UInt8, true);
}

}  // namespace

Tolerances default_tolerances(const Method& program, const Method* source, Precision precision) {
  const Tolerance rounding = rounding_tolerance(program, source, precision);
  Tolerances tolerances{rounding, std::min(rounding.limit, kStepTolerance)};
  if (!is_quantized_since(program, source)) return tolerances;
  // A layer's result is off by about a tenth with 4-bit weights, and a hundredth with 8.
  const bool has_four_bits = has_four_bit_weights(program);
  const double limit = measured_limit(program).value_or(has_four_bits ? 0.5 : 0.15);
  tolerances.loss = {{std::max(limit, rounding.limit), true}, has_four_bits ? 0.3 : 0.1};
  return tolerances;
}

}  // namespace taper::checker
