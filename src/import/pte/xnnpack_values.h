// What the values of an XNNPACK payload stand for, quantized or not.
#pragma once

#include "import/pte/xnnpack_nodes.h"

namespace taper::xnn {

/// The dtype of a tensor that holds the value at the payload's border.
DType dtype_of(const TensorValue& value);

inline bool has_nibbles(const TensorValue& value) {
  return value.type == Type::ChannelInt4 || value.type == Type::GroupInt4;
}
/// The bytes of a matrix of nibbles, down and across.
Dims packed_sizes(const TensorValue& value);

/// Whether a constant has a scale for each channel or group.
inline bool has_scales(const TensorValue& value) {
  return value.type >= Type::ChannelInt8 && value.type != Type::BFloat16;
}
std::pair<DType, Dims> type_of_scales(const TensorValue& value);

/// A constant as floats. `name` may be empty.
Value import_constant(const TensorValue& value, const std::string& name, Builder& builder);

/// Floats as the value holds them, and back. A dynamically quantized value stays float32.
Imported encode(Imported x, const TensorValue& value);
Imported decode(Imported x, const TensorValue& value);

}  // namespace taper::xnn
