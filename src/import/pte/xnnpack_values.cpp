#include "import/pte/xnnpack_values.h"

#include <cfloat>

#include "base/check.h"
#include "base/elements.h"
#include "base/integers.h"
#include "base/layout.h"

namespace taper::xnn {
namespace {

Tensor stored_tensor(const Data& data, DType dtype, const Dims& sizes) {
  return data.bytes.as_tensor(dtype, sizes, contiguous_strides(sizes));
}

Value elements_of(const TensorValue& value, const std::string& name, Builder& builder) {
  const Data& data = value.constant.value();
  if (!has_nibbles(value))
    return builder.constant(stored_tensor(data, dtype_of(value), value.sizes), name);
  const Value bytes =
      builder.constant(stored_tensor(data, DType::UInt8, packed_sizes(value)), name);
  return slice(builder.add(kNibbles, {bytes}), 1, 0, value.sizes[1]);
}

}  // namespace

Dims packed_sizes(const TensorValue& value) {
  require(value.sizes.size() == 2, "a 4-bit tensor is not a matrix");
  return {value.sizes[0], ceil_div(value.sizes[1], 2)};
}

std::pair<DType, Dims> type_of_scales(const TensorValue& value) {
  require(value.channel_axis >= 0 && value.channel_axis < std::ssize(value.sizes),
          "a quantized tensor has no axis {}", value.channel_axis);
  Dims blocks(value.sizes.size(), 1);
  blocks[value.channel_axis] = value.sizes[value.channel_axis];
  if (value.type != Type::GroupInt4) return {DType::Float32, blocks};
  require(value.sizes.size() == 2 && value.channel_axis == 0 && value.group > 0 &&
              value.sizes[1] % value.group == 0,
          "groups of {} do not suit a tensor of {}", value.group, to_string(value.sizes));
  blocks[1] = value.sizes[1] / value.group;
  return {DType::BFloat16, blocks};
}

DType dtype_of(const TensorValue& value) {
  switch (value.type) {
    case Type::Float32:
    case Type::DynamicInt8: return DType::Float32;
    case Type::Float16: return DType::Float16;
    case Type::BFloat16: return DType::BFloat16;
    case Type::UInt8: return DType::UInt8;
    case Type::Int32:
    case Type::ChannelInt32: return DType::Int32;
    default: return DType::Int8;
  }
}

Value import_constant(const TensorValue& value, const std::string& name, Builder& builder) {
  const Value stored = elements_of(value, name, builder);
  if (is_float(stored.dtype())) return stored;
  QuantTensors quant = per_tensor_quant(stored, value.quant_params);
  if (has_scales(value)) {
    const auto [dtype, sizes] = type_of_scales(value);
    const Value scales = builder.constant(stored_tensor(value.scales, dtype, sizes),
                                          name.empty() ? "" : name + "_scales");
    quant.scale = cast(scales, DType::Float32);
  }
  // Only a bias is int32, and no kernel takes it so.
  if (stored.dtype() == DType::Int32) return cast(stored, DType::Float32) * quant.scale;
  return dequantize(stored, quant);
}

Imported encode(Imported x, const TensorValue& value) {
  const DType dtype = dtype_of(value);
  if (value.dynamic_axes > 0) {
    const int64_t axis = std::max<int64_t>(x.value.rank() - value.dynamic_axes, 0);
    if (axis > 1) x = {x.stored()};
    x.value = x.value.builder().add(prim::FakeQuantize{axis, UINT8_MAX, FLT_MIN},
                                    {cast(x.value, DType::Float32)});
  } else if (is_float(dtype)) {
    x.value = cast(x.value, dtype);
  } else {
    require(value.type <= Type::UInt8, "a node gives a value of a type that only constants have");
    const Bounds range = range_of(dtype);
    x.value = quantize(cast(x.value, DType::Float32), per_tensor_quant(x.value, value.quant_params),
                       {dtype, range.min, range.max});
  }
  return x;
}

Imported decode(Imported x, const TensorValue& value) {
  if (!is_float(dtype_of(value)))
    x.value = dequantize(x.value, per_tensor_quant(x.value, value.quant_params));
  return x;
}

}  // namespace taper::xnn
