#include "engines/cpu/rearrange.h"

#include "base/layout.h"
#include "engines/cpu/quantized_nodes.h"
#include "passes/patterns.h"

namespace taper::cpu {
namespace {

using prim::Binary;

Size count_of(Value x) { return element_count(x.shape()); }

/// Whether it has one element for each channel of the image, and broadcasts along the rest.
bool is_by_channel(Value factor, Value image) {
  return factor.size(1) == image.size(1) && image.size(1) == count_of(factor);
}

/// Whether an image will most likely have its channels last, as it does if a convolution or a pool
/// lies a few steps before it. A wrong guess costs a copy.
bool has_channels_last(Value image, int steps = 4) {
  const Primitive& op = image.node().op;
  if (op.is<prim::Convolution, prim::Pool>()) return true;
  if (steps == 0 || !(op.is_elementwise() || op.is<prim::Concat, prim::Resize>())) return false;
  return has_channels_last(image.operand(0), steps - 1) ||
         has_channels_last(image.operands().back(), steps - 1);
}

bool adds_constant(Value x, const Uses& uses) {
  return is(x, Binary::Add) && uses.is_single(x) && x.operand(1).is_constant() &&
         x.operand(0).shape() == x.shape();
}

bool is_single_reshape(Value x, const Uses& uses) {
  return x.as<prim::Reshape>() != nullptr && uses.is_single(x);
}

/// A linear layer, and the views through which one reader alone sees it.
struct Projection {
  Value input;
  Value weight;
  Value bias;  ///< A vector.
  Values views;
  Origins origins;

  static std::optional<Projection> behind(Value x, const Uses& uses) {
    Values views;
    while (x.node().op.is_view() && uses.is_single(x)) x = views.emplace_back(x).operand(0);
    std::optional<Value> bias;
    const Value biased = x;
    if (adds_constant(x, uses) && x.rank() >= 2 && count_of(x.operand(1)) == x.size(-1) &&
        x.operand(1).size(-1) == x.size(-1)) {
      bias = flatten(x.operand(1), 0, -1);
      x = x.operand(0);
      if (is_single_reshape(x, uses) && x.operand(0).rank() == 2 &&
          x.operand(0).size(-1) == x.size(-1))
        x = views.emplace_back(x).operand(0);
    }
    if (x.as<prim::MatMul>() == nullptr || x.rank() != 2 || !uses.is_single(x) ||
        !x.operand(1).is_constant())
      return std::nullopt;
    std::ranges::reverse(views);
    Origins origins = x.node().origins;
    merge_origins(origins, biased.node().origins);
    return Projection{x.operand(0), x.operand(1), bias.value_or(full(x, {x.size(1)}, -0.0)), views,
                      std::move(origins)};
  }
};

/// Nothing unless all are quantized in the same way.
Rewritten joined_quantized(const std::vector<Projection>& layers) {
  Values integers;
  Values scales;
  std::optional<Primitive> unpack;
  for (const Projection& layer : layers) {
    const auto weight = QuantizedWeight::of(layer.weight.builder().graph(), layer.weight.id(), 1);
    if (!weight || !weight->is_symmetric()) return std::nullopt;
    const Value stored = layer.weight.operand(0);
    const bool is_packed = stored.node().op == prim::Permute{{1, 0}} &&
                           stored.operand(0).as<prim::Unpack>() != nullptr;
    const auto own = is_packed ? std::optional(stored.operand(0).node().op) : std::nullopt;
    if (!scales.empty() && (own != unpack || weight->groups() != scales[0].size(0)))
      return std::nullopt;
    unpack = own;
    integers.push_back(is_packed ? stored.operand(0).operand(0) : transpose(stored, 0, 1));
    scales.push_back(expand(layer.weight.operand(1), {weight->groups(), weight->channels()}));
  }
  Value rows = concat(integers, 0);
  if (unpack) rows = rows.builder().add(*unpack, {rows});
  return dequantize(transpose(rows, 0, 1),
                    {concat(scales, 1), per_tensor_quant(rows, {1, 0}).zero_point});
}

/// Side by side, and as narrow as they were stored.
Rewritten joined_weights(const std::vector<Projection>& layers) {
  const auto is_quantized = [](const Projection& layer) {
    return layer.weight.as<prim::Dequantize>() != nullptr;
  };
  if (std::ranges::any_of(layers, is_quantized)) return joined_quantized(layers);
  const Graph& graph = layers[0].weight.builder().graph();
  const std::optional<DType> half = widened_from(graph, layers[0].weight.id());
  const bool stays_half = half && std::ranges::all_of(layers, [&](const Projection& layer) {
                            return widened_from(graph, layer.weight.id()) == half;
                          });
  Values rows;
  for (const Projection& layer : layers)
    rows.push_back(cast(transpose(layer.weight, 0, 1), stays_half ? *half : DType::Float32));
  return transpose(cast(concat(rows, 0), DType::Float32), 0, 1);
}

}  // namespace

Rewritten merge_projections(Value x, const Uses& uses) {
  if (x.as<prim::Attention>() == nullptr || x.dtype() != DType::Float32) return std::nullopt;
  Values operands = x.operands();
  std::vector<Projection> layers;
  Values biases;
  for (const Value operand : std::span(operands).first(3)) {
    const std::optional<Projection> layer = Projection::behind(operand, uses);
    if (!layer || (!layers.empty() && layer->input != layers[0].input)) return std::nullopt;
    biases.push_back(layers.emplace_back(*layer).bias);
  }
  const Rewritten weights = joined_weights(layers);
  if (!weights) return std::nullopt;
  // The matmul is the layers' work rather than the attention's, and each slice says whose.
  Builder& builder = x.builder();
  const Origins outer = builder.origins();
  Origins origins;
  for (const Projection& layer : layers) merge_origins(origins, layer.origins);
  builder.set_origins(origins);
  const Value all = matmul(layers[0].input, *weights) + concat(biases, 0);
  Size first = 0;
  for (size_t k = 0; k < layers.size(); ++k) {
    builder.set_origins(layers[k].origins);
    operands[k] = slice(all, 1, first, biases[k].size(0));
    first = first + biases[k].size(0);
    for (const Value view : layers[k].views)
      operands[k] = builder.add(view.node().op, {operands[k]});
  }
  builder.set_origins(outer);
  return builder.add(x.node().op, operands);
}

Rewritten batch_norm_as_filter(Value x, const Uses& uses) {
  if (!is(x, Binary::Add) || x.dtype() != DType::Float32 || x.rank() < 3 || x.rank() > 5 ||
      !is(x.operand(0), Binary::Mul) || !uses.is_single(x.operand(0)))
    return std::nullopt;
  const Value image = x.operand(0).operand(0);
  const Value scale = x.operand(0).operand(1);
  const Value shift = x.operand(1);
  const bool continues_chain = image.node().op.is_elementwise() && uses.is_single(image);
  if (continues_chain || image.shape() != x.shape() || x.size(1) == 1 || !x.size(1).is_fixed() ||
      !scale.is_constant() || !shift.is_constant() || !is_by_channel(scale, image) ||
      !is_by_channel(shift, image) || !has_channels_last(image))
    return std::nullopt;
  const prim::Convolution filter{std::vector<prim::Window>(x.rank() - 2), x.size(1).value()};
  return x.builder().add(filter, {image, transpose(scale, 0, 1), flatten(shift, 0, -1)});
}

Rewritten norm_by_channels(Value x, const Uses& uses) {
  if (x.as<prim::Reshape>() == nullptr || x.rank() < 3) return std::nullopt;
  const Value norm = x.operand(0);
  const auto* op = norm.as<prim::Norm>();
  if (op == nullptr || !op->centered || !uses.is_single(norm) ||
      splat_value(norm.operand(1)) != 1 || splat_value(norm.operand(2)) != 0 ||
      norm.operand(0).as<prim::Reshape>() == nullptr)
    return std::nullopt;
  const Value image = norm.operand(0).operand(0);
  if (image.shape() != x.shape() || norm.rank() != 3 || norm.size(0) != x.size(0) ||
      !x.size(1).is_fixed() || !norm.size(1).is_fixed() ||
      x.size(1).value() % norm.size(1).value() != 0 || !has_channels_last(image))
    return std::nullopt;

  Dims pixels = identity_order(x.rank());
  pixels.erase(pixels.begin(), pixels.begin() + 2);
  const Shape groups = {x.size(0), norm.size(1), floor_div(x.size(1), norm.size(1))};
  const auto group_mean = [&](Value values) {
    const Value by_channel = mean(values, pixels);
    return reshape(expand(mean(reshape(by_channel, groups), {2}), groups), by_channel.shape());
  };
  const Value center = group_mean(image);
  // With the same sign as below, the two would be one value, which would have to be stored.
  const Value deviation = center - image;
  return (image - center) * rsqrt(group_mean(deviation * deviation) + op->epsilon);
}

Rewritten gate_weights(Value x, const Uses& uses) {
  // The weights are then packed on each call, which costs several times as much as scaling.
  constexpr int64_t kLeastSaving = 8;
  const auto* op = x.as<prim::Convolution>();
  if (op == nullptr || op->groups > 1 || !x.operand(1).is_constant()) return std::nullopt;
  const Value gated = x.operand(0);
  const Value weight = x.operand(1);
  const auto is_pointwise = [](const prim::Window& window) { return window == prim::Window{}; };
  if (!is(gated, Binary::Mul) || !uses.is_single(gated) ||
      QuantizedWeight::of_layer(x.builder().graph(), x.id()) ||
      !std::ranges::all_of(op->windows, is_pointwise) ||
      count_of(weight).value() * kLeastSaving > count_of(gated).bounds().min)
    return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Value gate = gated.operand(side);
    const Value image = gated.operand(1 - side);
    if (image.shape() == gated.shape() && is_by_channel(gate, image))
      return x.builder().add(*op, {image, weight * gate, x.operand(2)});
  }
  return std::nullopt;
}

Rewritten merge_score_biases(Value x, const Uses& uses) {
  // The merged constant is as large as the scores. This is 16 MiB.
  constexpr int64_t kMostScores = int64_t{1} << 22;
  if (x.as<prim::Softmax>() == nullptr || !is_fixed(x.shape()) ||
      count_of(x).value() > kMostScores || !is_single_reshape(x.operand(0), uses))
    return std::nullopt;
  const Value masked = x.operand(0).operand(0);
  if (!adds_constant(masked, uses) || !is_single_reshape(masked.operand(0), uses))
    return std::nullopt;
  const Value biased = masked.operand(0).operand(0);
  if (!adds_constant(biased, uses) || biased.shape() != x.shape()) return std::nullopt;
  const Value mask = reshape(expand(masked.operand(1), masked.shape()), x.shape());
  return x.builder().add(x.node().op, {biased.operand(0) + (biased.operand(1) + mask)});
}

}  // namespace taper::cpu
