// How elements are stored on the device. Shaders address words, so smaller types are widened.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/integers.h"
#include "graph/graph.h"

namespace taper::vulkan {

inline constexpr int64_t kWordBytes = 4;

inline int64_t stored_size(DType dtype) { return std::max(element_size(dtype), kWordBytes); }
inline int64_t stored_bytes(const TensorType& type) {
  return checked_mul(element_count(type.shape).value(), stored_size(type.dtype));
}

void to_stored(DType dtype, int64_t count, const void* elements, void* stored);
void from_stored(DType dtype, int64_t count, const void* stored, void* elements);

/// A contiguous tensor of the stored bytes, which may be the tensor itself.
Tensor to_stored(const Tensor& tensor);

}  // namespace taper::vulkan
