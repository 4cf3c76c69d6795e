// Brings quantized layers into the forms of quantized_operators.h, with the same results.
#include <algorithm>

#include "base/integers.h"
#include "base/layout.h"
#include "emit/delegates/vulkan/adapt.h"
#include "emit/delegates/vulkan/quantized_operators.h"
#include "graph/quantized_weights.h"
#include "passes/simplify_quantized.h"

namespace taper::emit::vulkan {
namespace {

/// Views of a quantized weight, as a quantized weight.
Value with_views_inside(Value weight) {
  if (!weight.node().op.is_view()) return weight;
  const Value view = weight.builder().add(weight.node().op, {with_views_inside(weight.operand(0))});
  return view_before_dequantizing(view).value_or(view);
}

/// Appends weights of zero along an axis that has one scale in all, or one for each position.
Value padded_weight(Value weight, int64_t axis, int64_t block) {
  const int64_t length = weight.size(axis).value();
  const int64_t more = round_up(length, block) - length;
  if (more == 0) return weight;
  const auto longer = [&](Value part) {
    return part.size(axis) == length ? pad(part, axis, 0, more) : part;
  };
  return dequantize(longer(weight.operand(0)),
                    {longer(weight.operand(1)), per_tensor_quant(weight, {1, 0}).zero_point});
}

/// What a matmul gains if a number is added to all the weights of each group: `offsets` is
/// [groups, channels].
Value offset_term(Value rows, Value offsets) {
  const Size& groups = offsets.size(0);
  const Size length = floor_div(rows.size(1), groups);
  const Value sums =
      matmul(reshape(rows, {rows.size(0) * groups, length}), full(rows, {length, 1}, 1));
  return matmul(reshape(sums, {rows.size(0), groups}), offsets);
}

/// The integers are 16 * high + low + offset. Those two are [K, channels], and have 4 bits.
struct NibblePlanes {
  Value high;
  Value low;
  int offset;
};

NibblePlanes split_into_nibbles(Builder& builder, const QuantizedWeight& weight) {
  constexpr int kLowest = (16 * -8) - 8;
  constexpr int kHighest = (16 * 7) + 7;
  const Tensor stored = weight.integers();
  const Tensor rows = contiguous(view_of(stored, Layout::of(stored).permute({1, 0})));
  const std::span integers(static_cast<const int8_t*>(rows.data()), rows.element_count());
  const int offset = std::ranges::max(integers) > kHighest ? INT8_MAX - kHighest : 0;
  const auto plane = [&](int shift) {
    const auto field = [&](int integer) { return ((integer - offset - kLowest) >> shift) & 15; };
    Tensor packed(DType::UInt8, {rows.shape()[0], rows.shape()[1] / 2});
    auto* to = static_cast<uint8_t*>(packed.mutable_data());
    for (size_t k = 0; k < integers.size(); k += 2)
      *to++ = field(integers[k]) | (field(integers[k + 1]) << 4);
    return transpose(
        builder.add(prim::Unpack{4, false},
                    {builder.constant(packed, constant_name(builder.graph(), weight.id()))}),
        0, 1);
  };
  return {plane(4), plane(0), offset};
}

/// Only the operator for 4 bits has groups, so it is called for each half of a byte.
Value as_two_nibble_layers(Value rows, Value weight, const QuantizedWeight& parts,
                           const Specs& specs) {
  const Shape blocks = {parts.groups(), parts.channels()};
  const NibblePlanes planes = split_into_nibbles(rows.builder(), parts);
  const Value scales = weight.operand(1);
  const auto layer = [&](Value integers, Value factors) {
    return matmul(rows, dequantize(integers, {factors, weight.operand(2)}));
  };
  // The two share their scales, unless float16 might flush the smaller ones to zero.
  const Value high =
      specs.force_fp16 ? layer(planes.high, scales * 16) : layer(planes.high, scales) * 16;
  const Value both = layer(planes.low, scales) + high;
  return planes.offset == 0 ? both
                            : both + offset_term(rows, expand(scales * planes.offset, blocks));
}

Rewritten adapt_quantized_linear(Value x, const Specs& specs) {
  const Graph& graph = x.builder().graph();
  const std::optional<QuantizedWeight> parts = QuantizedWeight::of_layer(graph, x.id());
  if (!parts || quantized_linear(graph, x.id(), specs)) return std::nullopt;
  if (parts->groups() > 1 && parts->k_size() % kNibbleBlock != 0) return std::nullopt;
  const Value rows = x.operand(0);
  const Value weight = x.operand(1);
  if (!parts->is_symmetric()) {
    const auto [scales, zero_points] = quant_tensors_of(weight);
    const Value symmetric =
        dequantize(weight.operand(0), {scales, per_tensor_quant(weight, {1, 0}).zero_point});
    const Shape blocks = {parts->groups(), parts->channels()};
    return matmul(rows, symmetric) - offset_term(rows, expand(scales * zero_points, blocks));
  }
  const Value padded = padded_weight(padded_weight(weight, 0, kNibbleBlock), 1, kNibbleBlock);
  if (padded == weight) return as_two_nibble_layers(rows, weight, *parts, specs);
  const Value longer = pad(rows, 1, 0, padded.size(0) - weight.size(0));
  return slice(matmul(longer, padded), 1, 0, x.size(1));
}

Rewritten adapt_quantized_convolution(const prim::Convolution& op, Value x, const Specs& specs) {
  Builder& builder = x.builder();
  const Value filter = x.operand(1);
  if (behind_views(filter).as<prim::Dequantize>() == nullptr) return std::nullopt;
  if (const Value plain = with_views_inside(filter); plain != filter)
    return builder.add(op, {x.operand(0), plain, x.operand(2)});
  const std::optional<QuantizedWeight> parts = QuantizedWeight::of_layer(builder.graph(), x.id());
  if (!parts || !parts->is_symmetric() || op.groups > 1 || parts->channels() % kLanes == 0)
    return std::nullopt;
  const Value more = padded_weight(filter, 0, kLanes);
  const Value bias = pad(x.operand(2), 0, 0, more.size(0) - filter.size(0));
  const Value wider = builder.add(op, {x.operand(0), more, bias});
  if (!fits(wider.node().type, kImage, specs) ||
      !quantized_convolution(builder.graph(), wider.node(), specs))
    return std::nullopt;
  return slice(wider, 1, 0, x.size(1));
}

}  // namespace

Rewritten adapt_quantized(Value x, const Specs& specs) {
  if (const auto* op = x.as<prim::Convolution>()) return adapt_quantized_convolution(*op, x, specs);
  return x.as<prim::MatMul>() != nullptr ? adapt_quantized_linear(x, specs) : std::nullopt;
}

}  // namespace taper::emit::vulkan
