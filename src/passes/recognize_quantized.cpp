// Brings the many spellings of quantized models to one: a matmul of dequantized operands.
#include <cmath>

#include "base/elements.h"
#include "graph/evaluate.h"
#include "graph/quantized_weights.h"
#include "passes/patterns.h"
#include "passes/simplify_quantized.h"
#include "passes/uneven_levels.h"

namespace taper {
namespace {

using prim::Binary;

std::vector<float> floats_of(Value constant) {
  return widen<float>(evaluate_constant(constant.builder().graph(), constant.id()));
}

/// Zero points are often stored for each block although all are equal.
Rewritten merge_zero_points(Value x) {
  const Value zero_point = x.operand(2);
  if (!zero_point.is_constant() || element_count(zero_point.shape()).value() < 2)
    return std::nullopt;
  const std::vector<float> values = floats_of(zero_point);
  if (std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) return std::nullopt;
  return x.builder().add(
      x.node().op, {x.operand(0), x.operand(1), per_tensor_quant(x, {1, values[0]}).zero_point});
}

/// Quantizing again what was just dequantized, with the same scale and zero point, changes nothing.
Rewritten drop_round_trip(const prim::Quantize& op, Value x) {
  const Value floats = x.operand(0);
  const std::optional<QuantParams> params = quant_params_of(x);
  if (floats.as<prim::Dequantize>() == nullptr || !params || params != quant_params_of(floats))
    return std::nullopt;
  const Value integers = floats.operand(0);
  const auto* source = behind_views(integers).as<prim::Quantize>();
  const Bounds range = source != nullptr ? Bounds{source->low, source->high} : range_of(op.dtype);
  const bool is_kept = integers.dtype() == op.dtype && op.low <= range.min && range.max <= op.high;
  return is_kept ? Rewritten(integers) : std::nullopt;
}

/// A clamp between two equal `Quantize`s needs only the second, which gives it to an epilogue.
Rewritten quantize_once_around_clamp(const prim::Quantize& op, Value x) {
  const Value limited = x.operand(0);
  const std::optional<QuantParams> params = quant_params_of(x);
  if (!params || limited.as<prim::Clamp>() == nullptr) return std::nullopt;
  const Value floats = limited.operand(0);
  if (floats.as<prim::Dequantize>() == nullptr || quant_params_of(floats) != params)
    return std::nullopt;
  const Value first = floats.operand(0);
  if (first.node().op != op || quant_params_of(first) != params) return std::nullopt;
  return quantize(x.builder().add(limited.node().op, {first.operand(0)}), quant_tensors_of(x), op);
}

bool is_cast_to_16_bits(Value x) { return x.as<prim::Cast>() != nullptr && is_half(x.dtype()); }

/// Views of a cast, as those views of what was cast, in float32.
Value without_cast(Value x) {
  return with_same_views(x, cast(behind_views(x).operand(0), DType::Float32));
}

/// What x would be in float32, if it is only views of quantized values that were rounded to 16
/// bits. Matmuls of the integers themselves are more exact than that, and keep weights quantized.
Rewritten before_16_bits(Value x) {
  if (!is_cast_to_16_bits(behind_views(x))) return std::nullopt;
  const Value source = behind_views(x).operand(0);
  const bool is_quantized =
      behind_views(source).node().op.is<prim::Dequantize, prim::FakeQuantize>() ||
      (x.is_constant() && source.dtype() == DType::Int8);
  return is_quantized ? Rewritten(without_cast(x)) : std::nullopt;
}

/// A model of 16-bit floats rounds the scales that it chooses too, which no `FakeQuantize` does.
Rewritten with_unrounded_scale(Value x) {
  const auto [scale, zero_point] = quant_tensors_of(x);
  const Value wide = scale.as<prim::Reshape>() != nullptr ? scale.operand(0) : scale;
  if (wide.as<prim::Cast>() == nullptr || !is_cast_to_16_bits(behind_views(wide.operand(0))) ||
      !is_whole(x.builder().graph(), zero_point.id(), DType::Int64))
    return std::nullopt;
  const Value exact = without_cast(wide.operand(0));
  return x.builder().add(x.node().op, {x.operand(0), reshape(exact, scale.shape()), zero_point});
}

/// Rows of a table are rounded to 16 bits once they are picked, so that the table stays quantized.
Rewritten gather_before_16_bits(Value x) {
  Values operands = x.operands();
  const Rewritten table = operands[0].is_constant() ? before_16_bits(operands[0]) : std::nullopt;
  if (!table) return std::nullopt;
  operands[0] = *table;
  return cast(x.builder().add(x.node().op, operands), x.dtype());
}

Rewritten recognize_fake_quantize(Value x) {
  const auto* op = x.operand(0).as<prim::Quantize>();
  const QuantTensors quant = quant_tensors_of(x);
  const auto* floor = quant.scale.as<prim::Clamp>();
  if (op == nullptr || floor == nullptr || quant_tensors_of(x.operand(0)) != quant ||
      op->high == op->low || element_size(op->dtype) != 1)
    return std::nullopt;
  Value extreme = quant.scale;
  while (extreme.node().op.is<prim::Clamp, Binary>()) extreme = extreme.operand(0);
  const auto* reduction = extreme.as<prim::Reduce>();
  const Value floats = x.operand(0).operand(0);
  if (reduction == nullptr || reduction->axes.empty() || extreme.operand(0) != floats)
    return std::nullopt;
  const int64_t axis = reduction->axes[0];
  if (element_count({extreme.shape().begin() + axis, extreme.shape().end()}) != 1 ||
      choose_quant_tensors(floats, reduction->axes, {op->low, op->high}, floor->low) != quant)
    return std::nullopt;
  return x.builder().add(prim::FakeQuantize{axis, op->high - op->low, floor->low}, {floats});
}

/// Operators pass scales to each other as float64, and zero points as integers.
Rewritten undo_exact_cast(Value x) {
  const Value between = x.operand(0);
  if (between.as<prim::Cast>() == nullptr) return std::nullopt;
  const Value source = between.operand(0);
  const bool is_exact =
      between.dtype() == DType::Float64 ||
      (is_integer(between.dtype()) && is_whole(x.builder().graph(), source.id(), between.dtype()));
  return source.dtype() == DType::Float32 && is_exact ? Rewritten(source) : std::nullopt;
}

/// The 8-bit integers that x only converts, as a `Dequantize`.
Rewritten as_dequantized(Value x) {
  if (x.as<prim::Cast>() == nullptr) return std::nullopt;
  const Value integers = x.operand(0);
  if (integers.dtype() != DType::Int8 && integers.dtype() != DType::UInt8) return std::nullopt;
  return dequantize(integers, per_tensor_quant(integers, {1, 0}));
}

/// A matmul of 8-bit integers that is only needed as floats.
Rewritten recognize_integer_matmul(Value x) {
  Value sums = x.operand(0);
  if (sums.dtype() != DType::Int32) return std::nullopt;
  // An operand that was moved into uint8 leaves a constant to take away.
  const bool is_corrected = is(sums, Binary::Sub) && sums.operand(1).is_constant();
  if (is_corrected) sums = sums.operand(0);
  if (sums.as<prim::MatMul>() == nullptr || !sums.operand(1).is_constant()) return std::nullopt;
  const Rewritten left = as_dequantized(sums.operand(0));
  const Rewritten right = as_dequantized(sums.operand(1));
  if (!left || !right) return std::nullopt;
  const Value result = matmul(*left, *right);
  return is_corrected ? result - cast(x.operand(0).operand(1), DType::Float32) : result;
}

/// torchao multiplies by a weight's integers, and scales the result.
Rewritten scale_weight(Value x, const Uses& uses) {
  const Value result = x.operand(0);
  const Value factor = x.operand(1);
  if (result.as<prim::MatMul>() == nullptr || x.rank() != 2 || !uses.is_single(result) ||
      !factor.is_constant() || factor.shape() != Shape{1, result.size(1)})
    return std::nullopt;
  const Value weight = result.operand(1);
  if (!QuantizedWeight::of(x.builder().graph(), weight.id(), 1) ||
      splat_value(weight.operand(1)) != 1 ||
      !std::ranges::all_of(floats_of(factor), [](float each) { return std::isfinite(each); }))
    return std::nullopt;
  return matmul(result.operand(0), dequantize(weight.operand(0), {factor, weight.operand(2)}));
}

}  // namespace

Rewritten simplify_quantized(Value x, const Uses& /*uses*/) {
  if (const Rewritten inside = view_before_dequantizing(x)) return inside;
  if (is(x, Binary::Mul)) return recognize_uneven_levels(x);
  if (x.node().op == prim::Cast{DType::Float32}) return before_16_bits(x.operand(0));
  if (x.as<prim::Gather>() != nullptr) return gather_before_16_bits(x);
  if (!x.node().op.is<prim::Quantize, prim::Dequantize>()) return std::nullopt;
  if (const Rewritten exact = with_unrounded_scale(x)) return exact;
  if (const Rewritten merged = merge_zero_points(x)) return merged;
  if (const auto* op = x.as<prim::Quantize>()) {
    const Rewritten same = drop_round_trip(*op, x);
    return same ? same : quantize_once_around_clamp(*op, x);
  }
  if (x.is_constant() && x.operand(0).dtype() == DType::UInt8) return with_other_sign(x);
  return recognize_fake_quantize(x);
}

Rewritten recognize_quantized(Value x, const Uses& uses) {
  if (x.is_constant() || x.dtype() != DType::Float32) return std::nullopt;
  if (x.as<prim::Cast>() != nullptr) {
    const Rewritten source = undo_exact_cast(x);
    return source ? source : recognize_integer_matmul(x);
  }
  if (x.as<prim::MatMul>() != nullptr && x.operand(1).is_constant()) {
    if (const Rewritten weight = as_dequantized(x.operand(1))) return matmul(x.operand(0), *weight);
  }
  return is(x, Binary::Mul) ? scale_weight(x, uses) : std::nullopt;
}

}  // namespace taper
