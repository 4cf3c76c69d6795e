// The dtypes that no graph holds, and so no pass, engine or backend meets. Each is encoded in one
// that graphs do hold, in the same bytes: a complex number as a pair of floats along a last axis,
// and the others as their bits. graph/encodings.h converts their values.
#pragma once

#include "taper/tensor.h"

namespace taper {

inline constexpr int kDTypeCount = static_cast<int>(DType::Float8E5M2FNUZ) + 1;

constexpr bool is_encoded(DType dtype) { return dtype > DType::Float64; }
constexpr bool is_float8(DType dtype) { return dtype >= DType::Float8E4M3FN; }
constexpr bool is_complex(DType dtype) {
  return dtype == DType::Complex64 || dtype == DType::Complex128;
}
constexpr bool is_encoded_as_bits(DType dtype) { return is_encoded(dtype) && !is_complex(dtype); }

/// The dtype of the parts or the bits, or else the dtype itself.
constexpr DType encoding_of(DType dtype) {
  switch (dtype) {
    case DType::Complex64: return DType::Float32;
    case DType::Complex128: return DType::Float64;
    case DType::UInt16: return DType::Int16;
    case DType::UInt32: return DType::Int32;
    default: return is_float8(dtype) ? DType::UInt8 : dtype;
  }
}

/// The same bytes, as a graph holds them.
Tensor view_encoding(const Tensor& tensor);
/// The inverse. Pairs are copied if they are not contiguous.
Tensor view_encoded(const Tensor& encoding, DType dtype);

}  // namespace taper
