#include "passes/simplify_quantized.h"

#include <utility>

#include "base/layout.h"
#include "graph/quantized_weights.h"

namespace taper {
namespace {

/// A shape for a scale or zero point with `blocks` in a tensor, once that tensor is reshaped.
std::optional<Shape> reshaped_blocks(const Shape& blocks, const Shape& from, Shape to) {
  if (element_count(blocks) == 1) return Shape(to.size(), 1);
  if (!to.empty() && from.back() == to.back() &&
      std::equal(from.begin(), from.end() - 1, blocks.begin())) {
    to.back() = blocks.back();
    return to;
  }
  if (!is_fixed(from) || element_count(from) == 0) return std::nullopt;

  // An element's flat position has digits that pick a block, and digits that move within one.
  struct Digit {
    int64_t base;
    bool picks_block;
  };
  std::vector<Digit> digits;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const int64_t count = blocks[axis].value();
    for (const Digit digit : {Digit{count, true}, Digit{from[axis].value() / count, false}}) {
      if (!digits.empty() && digits.back().picks_block == digit.picks_block) {
        digits.back().base *= digit.base;
      } else if (digit.base > 1) {
        digits.push_back(digit);
      }
    }
  }
  auto digit = digits.begin();
  for (Size& size : to) {
    int64_t rest = std::exchange(size, 1).value();
    for (const bool picks_block : {true, false}) {
      if (rest == 1 || digit->picks_block != picks_block) continue;
      const int64_t taken = std::min(rest, digit->base);
      if (rest % taken != 0 || digit->base % taken != 0) return std::nullopt;
      if (picks_block) size = taken;
      rest /= taken;
      digit->base /= taken;
      if (digit->base == 1) ++digit;
    }
    if (rest != 1) return std::nullopt;
  }
  return to;
}

/// The scale or zero point that goes with a view of a quantized tensor.
Rewritten viewed_parameter(Value view, Value parameter) {
  const Shape& whole = view.operand(0).shape();
  if (const auto* op = view.as<prim::Permute>()) return permute(parameter, op->order);
  if (const auto* op = view.as<prim::Slice>()) {
    if (parameter.size(op->axis) == 1) return parameter;
    if (parameter.size(op->axis) == whole[op->axis]) return view.builder().add(*op, {parameter});
  }
  if (view.as<prim::Reshape>() != nullptr) {
    if (const auto blocks = reshaped_blocks(parameter.shape(), whole, view.shape()))
      return reshape(parameter, *blocks);
  }
  return std::nullopt;
}

Rewritten reshape_before_fake_quantize(prim::FakeQuantize op, Value x, const Shape& shape) {
  const Size block = element_count({x.shape().begin() + op.axis, x.shape().end()});
  for (op.axis = std::ssize(shape) - 1; op.axis >= 0; --op.axis) {
    if (element_count({shape.begin() + op.axis, shape.end()}) == block)
      return x.builder().add(op, {reshape(x, shape)});
  }
  return std::nullopt;
}

/// The integers in the other 8-bit dtype, moved by `offset`. A `Quantize` can make them directly.
Value moved(Value x, DType dtype, int64_t offset) {
  if (x.node().op.is_view())
    return x.builder().add(x.node().op, {moved(x.operand(0), dtype, offset)});
  const auto* op = x.as<prim::Quantize>();
  if (op == nullptr) return cast(cast(x, DType::UInt8) + 128, dtype);
  QuantTensors quant = quant_tensors_of(x);
  if (const std::optional<QuantParams> params = quant_params_of(x)) {
    quant = per_tensor_quant(x, {params->scale, params->zero_point + static_cast<float>(offset)});
  } else {
    quant.zero_point = quant.zero_point + static_cast<double>(offset);
  }
  const Value direct = quantize(x.operand(0), quant, {dtype, op->low + offset, op->high + offset});
  x.builder().replace_origins(direct, x.node().origins);
  return direct;
}

/// A scale or zero point that broadcasts to x.
Value spread(Value parameter, Value x) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Size blocks = parameter.size(axis);
    if (blocks != 1 && blocks != x.size(axis))
      parameter = repeat_each(parameter, axis, floor_div(x.size(axis), blocks));
  }
  return parameter;
}

Value decompose_unpack(const prim::Unpack& op, Value bytes) {
  const auto values = static_cast<double>(1 << op.bits);
  Values fields;
  fields.reserve(op.fields());
  for (int64_t k = 0; k < op.fields(); ++k) {
    const Value shift = scalar(bytes, static_cast<double>(op.shift(k)));
    fields.push_back(
        unsqueeze(binary(prim::Binary::ShiftRight, bytes, shift) & scalar(bytes, values - 1), -1));
  }
  const Value even = cast(flatten(concat(fields, -1), -2, -1), DType::Int8) - (values / 2);
  if (!op.is_uneven) return even;
  const Value floats = cast(even, DType::Float32);
  return cast(floats * (unary(prim::Unary::Abs, floats) + 9) * 0.5, DType::Int8);
}

}  // namespace

Rewritten view_before_dequantizing(Value x) {
  if (!x.node().op.is_view()) return std::nullopt;
  const Value inner = x.operand(0);
  if (const auto* op = inner.as<prim::FakeQuantize>();
      op != nullptr && x.as<prim::Reshape>() != nullptr)
    return reshape_before_fake_quantize(*op, inner.operand(0), x.shape());
  if (inner.as<prim::Dequantize>() == nullptr || !inner.operand(1).is_constant())
    return std::nullopt;
  const Rewritten scale = viewed_parameter(x, inner.operand(1));
  const Rewritten zero_point = viewed_parameter(x, inner.operand(2));
  if (!scale || !zero_point) return std::nullopt;
  return dequantize(x.builder().add(x.node().op, {inner.operand(0)}), {*scale, *zero_point});
}

Value with_other_sign(Value dequantized) {
  const bool is_signed = dequantized.operand(0).dtype() == DType::Int8;
  const int64_t offset = is_signed ? 128 : -128;
  const Value x = moved(dequantized.operand(0), is_signed ? DType::UInt8 : DType::Int8, offset);
  if (const std::optional<QuantParams> params = quant_params_of(dequantized))
    return dequantize(
        x, per_tensor_quant(x, {params->scale, params->zero_point + static_cast<float>(offset)}));
  return dequantize(x,
                    {dequantized.operand(1), dequantized.operand(2) + static_cast<double>(offset)});
}

Rewritten gather_before_dequantizing(Value x) {
  const auto* op = x.as<prim::Gather>();
  if (op == nullptr || op->axis != 0 || x.operands().size() != 2) return std::nullopt;
  const Value table = x.operand(0);
  if (table.rank() != 2 || !QuantizedWeight::of(x.builder().graph(), table.id(), 0))
    return std::nullopt;
  const auto rows_of = [&](Value part) { return x.builder().add(*op, {part, x.operand(1)}); };
  const auto parameter = [&](Value part) {
    return part.size(0) == 1 ? with_rank(squeeze(part, {0}), x.rank()) : rows_of(part);
  };
  const Value integers = table.operand(0);
  const Value rows = integers.as<prim::Unpack>() != nullptr
                         ? x.builder().add(integers.node().op, {rows_of(integers.operand(0))})
                         : rows_of(integers);
  // Scales that are stored in 16 bits stay so.
  const Value scale = table.operand(1);
  const Value stored = scale.as<prim::Cast>() != nullptr ? scale.operand(0) : scale;
  return dequantize(rows, {cast(parameter(stored), DType::Float32), parameter(table.operand(2))});
}

Value decompose_quantization(Value x) {
  const Value in = x.operand(0);
  if (const auto* op = x.as<prim::Unpack>()) return decompose_unpack(*op, in);
  if (const auto* op = x.as<prim::FakeQuantize>()) {
    const Dims all = identity_order(x.rank());
    const prim::Quantize to_int8{DType::Int8, INT8_MIN, INT8_MIN + op->steps};
    const QuantTensors quant = choose_quant_tensors(in, {all.begin() + op->axis, all.end()},
                                                    {to_int8.low, to_int8.high}, op->epsilon);
    return dequantize(quantize(in, quant, to_int8), quant);
  }
  const Value zero_point = spread(x.operand(2), x);
  const bool is_symmetric = splat_value(zero_point) == 0;
  if (const auto* op = x.as<prim::Quantize>()) {
    const Value unscaled = unary(prim::Unary::Round, in * spread(1 / x.operand(1), x));
    return cast(clamp(is_symmetric ? unscaled : unscaled + zero_point, static_cast<double>(op->low),
                      static_cast<double>(op->high)),
                op->dtype);
  }
  const Value unscaled = cast(in, DType::Float32);
  return (is_symmetric ? unscaled : unscaled - zero_point) * spread(x.operand(1), x);
}

}  // namespace taper
