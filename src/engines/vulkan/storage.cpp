#include "engines/vulkan/storage.h"

#include <array>
#include <cstring>

#include "base/elements.h"
#include "base/layout.h"

namespace taper::vulkan {
namespace {

DType stored_dtype(DType dtype) {
  if (element_size(dtype) >= kWordBytes) return dtype;
  return is_float(dtype) ? DType::Float32 : DType::Int32;
}

/// Converts between a type of under 32 bits and its stored one, whose every value a float holds.
void convert(DType from, DType to, int64_t count, const void* source, void* target) {
  if (from == to) {
    if (count > 0) std::memcpy(target, source, count * element_size(from));
    return;
  }
  std::array<float, 1024> block;
  for (int64_t at = 0; at < count; at += std::ssize(block)) {
    const std::span part = std::span(block).first(std::min(std::ssize(block), count - at));
    load_elements<float>(from, source, at, 1, part);
    store_elements<float>(part, to, target, at);
  }
}

}  // namespace

void to_stored(DType dtype, int64_t count, const void* elements, void* stored) {
  convert(dtype, stored_dtype(dtype), count, elements, stored);
}

void from_stored(DType dtype, int64_t count, const void* stored, void* elements) {
  convert(stored_dtype(dtype), dtype, count, stored, elements);
}

Tensor to_stored(const Tensor& tensor) {
  Tensor source = contiguous(tensor);
  if (stored_dtype(tensor.dtype()) == tensor.dtype()) return source;
  Tensor stored(stored_dtype(tensor.dtype()), tensor.shape());
  to_stored(tensor.dtype(), tensor.element_count(), source.data(), stored.mutable_data());
  return stored;
}

}  // namespace taper::vulkan
