#include "formats/zeros.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/layout.h"
#include "base/memory.h"

namespace taper {

Tensor broadcast_zero(DType dtype, const Dims& shape) {
  Tensor zero(dtype, {});
  std::memset(zero.mutable_data(), 0, zero.byte_count());
  return view_of(zero, {shape, Dims(shape.size())});
}

bool is_all_zeros(const Tensor& tensor) {
  if (tensor.element_count() == 0) return true;
  Layout distinct = Layout::of(tensor);
  for (int64_t axis = 0; axis < distinct.rank(); ++axis) {
    if (distinct.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  // In the order of memory, a tensor without gaps needs no copy.
  const Tensor dense = contiguous(view_of(tensor, distinct.permute(distinct.order())));
  const std::string_view bytes = bytes_of(dense);

  static constexpr std::array<char, 4096> kZeros = {};
  constexpr size_t kBytesBetweenReleases = size_t{4} << 20;
  for (size_t at = 0; at < bytes.size(); at += kZeros.size()) {
    const size_t count = std::min(kZeros.size(), bytes.size() - at);
    if (std::memcmp(&bytes[at], kZeros.data(), count) != 0) return false;
    // A mapped KV cache may be larger than all the weights.
    if ((at + count) % kBytesBetweenReleases == 0) release_pages(dense);
  }
  release_pages(dense);
  return true;
}

Tensor broadcast_if_zeros(const Tensor& tensor) {
  return is_all_zeros(tensor) ? broadcast_zero(tensor.dtype(), tensor.shape()) : tensor;
}

}  // namespace taper
