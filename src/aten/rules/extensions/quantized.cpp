// The operators of PT2E quantization and of torchao, and those that ExecuTorch fuses them into.
#include "graph/quant_params.h"

#include <cfloat>

#include "aten/rules/extensions/families.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"
#include "graph/evaluate.h"

namespace taper::aten {
namespace {

using MaybeValue = std::optional<Value>;
using MaybeDType = std::optional<DType>;
using MaybeInteger = std::optional<int64_t>;

Value floats(Value x) { return cast(x, DType::Float32); }

/// From a scale and a zero point that have as many elements as `blocks`, in any shape.
QuantTensors grid_for(Value x, const Shape& blocks, Value scale, MaybeValue zero_point) {
  QuantTensors quant{reshape(floats(scale), blocks), per_tensor_quant(x, {1, 0}).zero_point};
  if (zero_point && element_count(zero_point->shape()) != 0)
    quant.zero_point = reshape(floats(*zero_point), blocks);
  return quant;
}

// How many blocks there are along each axis.

Shape per_tensor(Value x) { return Shape(x.rank(), 1); }

Shape per_channel(Value x, int64_t axis) {
  Shape blocks = per_tensor(x);
  const Size& channels = x.size(axis);  // This refuses rank 0.
  blocks[wrap_axis(axis, x.rank())] = channels;
  return blocks;
}

Shape per_group(Value x, const Size& groups) {
  require(x.rank() > 0, "a tensor of rank 0 has no rows");
  Shape blocks = x.shape();
  blocks.back() = groups;
  return blocks;
}

Shape per_block(Value x, Shape block) {
  require(std::ssize(block) == x.rank(), "its blocks do not have the rank of {}",
          to_string(x.node().type));
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    block[axis] = block[axis] == x.size(axis) ? 1 : floor_div(x.size(axis), block[axis]);
  return block;
}

/// A table's scales have a row for each of its own, or are a vector.
Shape like_scales(Value table, Value scales) {
  require(table.rank() == 2, "its weight is not a matrix");
  return per_group(table, scales.rank() == 2 ? scales.size(1) : 1);
}

prim::Quantize target(DType dtype, MaybeInteger low, MaybeInteger high) {
  if (!is_integer(dtype)) unsupported("quantizing to {} is not supported", to_string(dtype));
  return {dtype, low.value_or(range_of(dtype).min), high.value_or(range_of(dtype).max)};
}

Value quantize_blocks(Value x, const Shape& blocks, Value scale, MaybeValue zero_point,
                      const prim::Quantize& op) {
  return quantize(floats(x), grid_for(x, blocks, scale, zero_point), op);
}

Value dequantize_blocks(Value x, const Shape& blocks, Value scale, MaybeValue zero_point,
                        MaybeDType dtype = {}) {
  return cast(dequantize(x, grid_for(x, blocks, scale, zero_point)),
              dtype.value_or(DType::Float32));
}

// Choosing quantization parameters for each call

QuantTensors symmetric_grid(Value x, const Dims& axes, Bounds range, double epsilon,
                            bool may_clip) {
  const auto low = static_cast<double>(range.min);
  const auto high = static_cast<double>(range.max);
  const Value step = may_clip
                         ? reduce(prim::Reduce::Max, abs(x), axes) / ((high - low) / 2)
                         : maximum(clamp(reduce(prim::Reduce::Min, x, axes), -kInfinity, 0) / low,
                                   clamp(reduce(prim::Reduce::Max, x, axes), 0, kInfinity) / high);
  return {clamp(step, epsilon, kInfinity), full(x, step.shape(), std::trunc((high + low + 1) / 2))};
}

Values as_results(const QuantTensors& quant, const Shape& shape, DType scale_dtype = DType::Float64,
                  DType zero_point_dtype = DType::Int64) {
  return {cast(reshape(quant.scale, shape), scale_dtype),
          cast(reshape(quant.zero_point, shape), zero_point_dtype)};
}

Values choose_for_blocks(Value x, const std::string& mapping, const Shape& block, DType dtype,
                         MaybeInteger low, MaybeInteger high, std::optional<double> epsilon,
                         MaybeDType scale_dtype, MaybeDType zero_point_dtype, bool keeps_axes) {
  const Shape blocks = per_block(x, block);
  Shape split;
  Shape kept;
  Dims axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (block[axis] == 1 || blocks[axis] != 1) {
      split.push_back(blocks[axis]);
      kept.push_back(blocks[axis]);
    }
    if (block[axis] == 1) continue;
    axes.push_back(std::ssize(split));
    split.push_back(block[axis]);
  }
  const prim::Quantize op = target(dtype, low, high);
  const double least = epsilon.value_or(x.dtype() == DType::Float16 ? 0x1p-14 : FLT_MIN);
  const Value values = reshape(floats(x), split);
  const bool is_symmetric = mapping != "ASYMMETRIC";
  const QuantTensors quant =
      is_symmetric ? symmetric_grid(values, axes, {op.low, op.high}, least, mapping == "SYMMETRIC")
                   : choose_quant_tensors(values, axes, {op.low, op.high}, least);
  return as_results(quant, keeps_axes ? blocks : kept, scale_dtype.value_or(x.dtype()),
                    zero_point_dtype.value_or(is_symmetric ? x.dtype() : DType::Int32));
}

// Fused operators

/// `kBits` to an element.
template <int64_t kBits>
Value embedding_as(Value table, Value scales, MaybeValue zero_points, int64_t /*low*/,
                   int64_t /*high*/, Value indices, MaybeDType dtype) {
  if (kBits < 8) table = table.builder().add(prim::Unpack{kBits, kBits == 4}, {table});
  table = dequantize_blocks(table, like_scales(table, scales), scales, zero_points);
  // No other kernel of ExecuTorch's dequantizes groups, so a whole weight is looked up too.
  const bool takes_all =
      indices.is_constant() && indices.shape() == Shape{table.size(0)} &&
      widen<int64_t>(evaluate_constant(indices.builder().graph(), indices.id())) ==
          identity_order(indices.size(0).value());
  return cast(takes_all ? table : gather(table, 0, {cast(indices, DType::Int64)}),
              dtype.value_or(scales.dtype()));
}

template <int64_t kBits>
Value embedding(Value table, Value scales, MaybeValue zero_points, int64_t low, int64_t high,
                Value indices) {
  return embedding_as<kBits>(table, scales, zero_points, low, high, indices, {});
}

Value add_quantized(Value a, Value a_scale, Value a_zero_point, int64_t /*a_low*/,
                    int64_t /*a_high*/, Value b, Value b_scale, Value b_zero_point,
                    int64_t /*b_low*/, int64_t /*b_high*/, Value scale, Value zero_point,
                    int64_t low, int64_t high) {
  const Value total = dequantize_blocks(a, per_tensor(a), a_scale, a_zero_point) +
                      dequantize_blocks(b, per_tensor(b), b_scale, b_zero_point);
  return quantize_blocks(total, per_tensor(total), scale, zero_point, target(a.dtype(), low, high));
}

Value mixed_linear(Value x, Value weight, Value scales, MaybeValue zero_points, MaybeDType dtype) {
  weight = dequantize_blocks(weight, like_scales(weight, scales), scales, zero_points);
  return cast(matmul(floats(x), transpose(weight, 0, 1)), dtype.value_or(x.dtype()));
}

void add_conversions(Rules& rules) {
  rules.add(
      "quantized_decomposed::quantize_per_tensor quantized_decomposed::quantize_per_tensor.tensor",
      [](Value x, Value scale, Value zero_point, int64_t low, int64_t high, DType dtype) {
        return quantize_blocks(x, per_tensor(x), scale, zero_point, target(dtype, low, high));
      });
  rules.add(
      "quantized_decomposed::dequantize_per_tensor "
      "quantized_decomposed::dequantize_per_tensor.tensor",
      [](Value x, Value scale, Value zero_point, int64_t, int64_t, DType, MaybeDType dtype) {
        return dequantize_blocks(x, per_tensor(x), scale, zero_point, dtype);
      });
  rules.add("quantized_decomposed::quantize_per_channel",
            [](Value x, Value scales, Value zero_points, int64_t axis, int64_t low, int64_t high,
               DType dtype) {
              return quantize_blocks(x, per_channel(x, axis), scales, zero_points,
                                     target(dtype, low, high));
            });
  rules.add("quantized_decomposed::dequantize_per_channel",
            [](Value x, Value scales, MaybeValue zero_points, int64_t axis, int64_t, int64_t, DType,
               MaybeDType dtype) {
              return dequantize_blocks(x, per_channel(x, axis), scales, zero_points, dtype);
            });
  rules.add("quantized_decomposed::quantize_per_token", [](Value x, Value scales, Value zero_points,
                                                           int64_t low, int64_t high, DType dtype) {
    return quantize_blocks(x, per_group(x, 1), scales, zero_points, target(dtype, low, high));
  });
  rules.add("quantized_decomposed::dequantize_per_token",
            [](Value x, Value scales, Value zero_points, int64_t, int64_t, DType, DType dtype) {
              return dequantize_blocks(x, per_group(x, 1), scales, zero_points, dtype);
            });
  rules.add("quantized_decomposed::quantize_per_channel_group",
            [](Value x, Value scales, Value zero_points, int64_t low, int64_t high, DType dtype,
               int64_t group) {
              return quantize_blocks(x, per_block(x, {1, min(group, x.size(-1))}), scales,
                                     zero_points, target(dtype, low, high));
            });
  rules.add("quantized_decomposed::dequantize_per_channel_group",
            [](Value x, Value scales, MaybeValue zero_points, int64_t, int64_t, DType,
               int64_t group, DType dtype) {
              return dequantize_blocks(x, per_block(x, {1, min(group, x.size(-1))}), scales,
                                       zero_points, dtype);
            });
  rules.add("torchao::quantize_affine", [](Value x, const Shape& block, Value scale,
                                           MaybeValue zero_point, DType dtype, MaybeInteger low,
                                           MaybeInteger high) {
    return quantize_blocks(x, per_block(x, block), scale, zero_point, target(dtype, low, high));
  });
  rules.add("torchao::dequantize_affine",
            [](Value x, const Shape& block, Value scale, MaybeValue zero_point, DType, MaybeInteger,
               MaybeInteger, MaybeDType dtype) {
              return dequantize_blocks(x, per_block(x, block), scale, zero_point, dtype);
            });
}

void add_choices(Rules& rules) {
  rules.add("torchao::choose_qparams_affine", choose_for_blocks);
  rules.add("quantized_decomposed::choose_qparams.tensor", [](Value x, int64_t low, int64_t high,
                                                              double epsilon, DType) {
    return as_results(
        choose_quant_tensors(floats(x), identity_order(x.rank()), {low, high}, epsilon), {1});
  });
  rules.add(
      "quantized_decomposed::choose_qparams_symmetric.tensor",
      [](Value x, int64_t low, int64_t high, double epsilon, DType dtype) {
        const Value scale =
            symmetric_grid(floats(x), identity_order(x.rank()), {low, high}, epsilon, true).scale;
        return as_results({scale, scalar(scale, dtype == DType::UInt8 ? 128 : 0)}, {1});
      });
  rules.add("quantized_decomposed::choose_qparams_per_token_asymmetric", [](Value x, DType) {
    return as_results(choose_quant_tensors(floats(x), {-1}, range_of(DType::Int8), FLT_EPSILON),
                      per_group(x, 1));
  });
}

}  // namespace

void add_quantized_rules(Rules& rules) {
  add_conversions(rules);
  add_choices(rules);
  rules.add("quantized_decomposed::embedding_byte", embedding<8>);
  rules.add("quantized_decomposed::embedding_4bit", embedding<4>);
  rules.add("quantized_decomposed::embedding_2bit", embedding<2>);
  rules.add("quantized_decomposed::embedding_byte.dtype", embedding_as<8>);
  rules.add("quantized_decomposed::embedding_4bit.dtype", embedding_as<4>);
  rules.add("quantized_decomposed::embedding_2bit.dtype", embedding_as<2>);
  rules.add("quantized_decomposed::add", add_quantized);
  rules.add("quantized_decomposed::mixed_linear", mixed_linear);
  // The scales of `mixed_mm` run along K.
  rules.add("quantized_decomposed::mixed_mm",
            [](Value x, Value weight, Value scales, MaybeValue zero_points) {
              weight = dequantize_blocks(weight, per_channel(weight, 0), scales, zero_points);
              return cast(matmul(floats(x), weight), x.dtype());
            });
}

}  // namespace taper::aten
