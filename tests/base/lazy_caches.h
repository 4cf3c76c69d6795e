#pragma once

#include "base/zero_pages.h"
#include "support/support.h"

namespace taper::test {

inline Dims cache_shape() { return {4, 512, 1024}; }
inline constexpr int64_t kCacheFloats = int64_t{4} * 512 * 1024;

inline Tensor empty_cache() { return lazy_zeros(DType::Float32, cache_shape()); }

inline float* floats_of(Tensor& tensor) { return static_cast<float*>(tensor.mutable_data()); }

/// A plain view, as Python hands a snapshot back.
inline TensorView by_address(const Tensor& tensor) {
  return {tensor.dtype(), tensor.data(), tensor.shape()};
}

inline void assign_everywhere(Tensor& tensor, float value) {
  assign_sparsely(tensor, {DType::Float32, &value, tensor.shape(), Dims(tensor.shape().size())});
}

}  // namespace taper::test
