// The values of encoded dtypes. Primitives compute the conversions, so every engine and backend
// has them.
#pragma once

#include "base/encodings.h"
#include "graph/builder.h"

namespace taper {

/// A dtype that graphs compute in, and that has every value of this one or of its parts.
constexpr DType decoded_dtype(DType dtype) {
  if (dtype == DType::UInt16) return DType::Int32;
  if (dtype == DType::UInt32) return DType::Int64;
  return is_float8(dtype) ? DType::Float32 : encoding_of(dtype);
}

/// The values that an encoding of `dtype` stands for. Complex ones stay pairs.
Value decode(Value encoding, DType dtype);
/// The inverse, from values of any dtype. It rounds, wraps and saturates as PyTorch's cast does.
Value encode(Value values, DType dtype);

/// The same for tensors, which have the encoded dtype itself. Other dtypes need no decoding.
Tensor decode(const Tensor& tensor);
Tensor encode(const Tensor& values, DType dtype);

/// Whether a constant is a float8 weight's values, perhaps scaled, reshaped or cast.
bool decodes_float8(const Graph& graph, NodeId id);

}  // namespace taper
