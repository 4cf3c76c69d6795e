#include "base/encodings.h"

#include "base/layout.h"

namespace taper {

Tensor view_encoding(const Tensor& tensor) {
  if (!is_encoded(tensor.dtype())) return tensor;
  Dims shape = tensor.shape();
  Dims strides = tensor.strides();
  if (is_complex(tensor.dtype())) {
    for (int64_t& stride : strides) stride *= 2;
    shape.push_back(2);
    strides.push_back(1);
  }
  return {{encoding_of(tensor.dtype()), tensor.data(), shape, strides}, tensor.owner()};
}

Tensor view_encoded(const Tensor& encoding, DType dtype) {
  if (!is_encoded(dtype)) return encoding;
  if (!is_complex(dtype))
    return {{dtype, encoding.data(), encoding.shape(), encoding.strides()}, encoding.owner()};
  const Tensor pairs = contiguous(encoding);
  return {{dtype, pairs.data(), {pairs.shape().begin(), pairs.shape().end() - 1}}, pairs.owner()};
}

}  // namespace taper
