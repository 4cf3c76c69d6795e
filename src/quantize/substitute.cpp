#include "quantize/substitute.h"

#include <cfloat>

#include "base/elements.h"
#include "base/layout.h"
#include "graph/quant_params.h"
#include "passes/rewrite.h"

namespace taper {
namespace {

Value vector_constant(Builder& builder, const std::vector<float>& values) {
  return builder.constant(narrow(values, DType::Float32, {std::ssize(values)}));
}

Value dequantized(Builder& builder, const RoundedWeights& rounded, const std::string& name) {
  Value integers = builder.constant(rounded.integers, name);
  if (rounded.grid.packing) integers = builder.add(*rounded.grid.packing, {integers});
  const Value scales = builder.constant(rounded.scales, name.empty() ? "" : name + "_scales");
  return dequantize(integers,
                    {cast(scales, DType::Float32), per_tensor_quant(integers, {1, 0}).zero_point});
}

/// What takes the place of a layer's weight.
Value treated_weight(const Layer& layer, const Treatment& treatment, Value weight) {
  Builder& builder = weight.builder();
  const std::string name = constant_name(builder.graph(), weight.id());
  Value rows = permute(weight, layer.order);
  if (const RoundedWeights* rounded = treatment.rounded()) {
    Value matrix = dequantized(builder, *rounded, name);
    // Only a matrix of channels can be stored quantized, and a lookup keeps it one.
    if (layer.kind == Layer::Batched) matrix = gather(matrix, 0, {iota(builder, matrix.size(0))});
    rows = reshape(matrix, rows.shape());
  } else if (treatment.format == WeightFormat::Half) {
    // Of a table, only the rows that are picked are widened.
    const DType dtype = layer.kind == Layer::Lookup ? DType::Float16 : DType::Float32;
    rows = reshape(cast(builder.constant(treatment.half, name), dtype), rows.shape());
  } else if (!treatment.smoothing.empty()) {
    rows = rows * vector_constant(builder, treatment.smoothing);
  }
  return permute(rows, inverse_permutation(layer.order));
}

Value treated_layer(const Layer& layer, const Treatment& treatment, const Target& target,
                    Values operands) {
  Builder& builder = operands[0].builder();
  Value& weight = operands[layer.weight_operand];
  weight = treated_weight(layer, treatment, weight);
  if (layer.kind != Layer::Linear || treatment.rounded() == nullptr)
    return cast(builder.add(layer.node().op, operands), layer.node().type.dtype);

  // Kernels take a matrix of inputs on the left, and the weight on the right.
  const auto turned = [&](Value x) { return layer.weight_operand == 0 ? transpose(x, -1, -2) : x; };
  const Value input = turned(operands[1 - layer.weight_operand]);
  Value rows = flatten(input, 0, -2);
  if (target.is_xnnpack) rows = builder.add(prim::FakeQuantize{1, UINT8_MAX, FLT_MIN}, {rows});
  const Value product = matmul(rows, flatten(turned(weight), 0, -2));
  Shape shape = input.shape();
  shape.back() = product.size(1);
  return turned(reshape(product, shape));
}

}  // namespace

Substitution::Substitution(const std::vector<Weight>& weights, const Recipe& recipe,
                           const Target& target)
    : target_(target) {
  for (size_t k = 0; k < recipe.size(); ++k) {
    const Treatment& treatment = recipe[k];
    if (treatment.format == WeightFormat::Original && treatment.smoothing.empty()) continue;
    const RoundedWeights* rounded = treatment.rounded();
    for (const Layer& layer : weights[k].layers) {
      layers_[{layer.graph, layer.id}] = {&layer, &treatment};
      if (layer.kind == Layer::Lookup) rounded_tables_.emplace(layer.graph, layer.weight());
      if (layer.norm && !treatment.smoothing.empty())
        smoothed_norms_[{layer.graph, *layer.norm}] = &treatment.smoothing;
      if (layer.biased && rounded != nullptr && !rounded->bias_correction.empty())
        corrected_biases_[{layer.graph, *layer.biased}] = &rounded->bias_correction;
    }
  }
}

Graph Substitution::apply(const Graph& graph, std::vector<NodeId> outputs) const {
  Graph source = graph;
  source.outputs = std::move(outputs);
  transform_bodies(source, [&](const Graph& body) { return apply(body); });
  return rebuild(source, [&](Builder& builder, NodeId id, Values operands) {
    const Node& node = source[id];
    const Place place(&graph, id);
    if (const auto found = smoothed_norms_.find(place); found != smoothed_norms_.end()) {
      const Value factors = vector_constant(builder, *found->second);
      operands[1] = operands[1] / factors;
      if (splat_value(operands[2]) != 0) operands[2] = operands[2] / factors;
    }
    if (const auto found = corrected_biases_.find(place); found != corrected_biases_.end())
      operands.back() = operands.back() + vector_constant(builder, *found->second);
    if (const auto found = layers_.find(place); found != layers_.end())
      return treated_layer(*found->second.first, *found->second.second, target_, operands);
    // An embedding bag's own kernel would need the table as floats.
    if (node.op.is<prim::Composite>() && rounded_tables_.contains({&graph, node.operands[1]}))
      return operands[0];
    return add_copy(builder, node.op, operands);
  });
}

}  // namespace taper
