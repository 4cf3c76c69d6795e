#include "formats/pte.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/check.h"
#include "base/encodings.h"
#include "base/layout.h"

namespace taper::pte {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are mapped as they are stored");

/// In the order of `DType`.
constexpr std::array<int8_t, kDTypeCount> kDTypeCodes = {11, 0, 1,  2,  3,  4,  5,  15, 6,
                                                         7,  9, 10, 27, 28, 24, 23, 26, 25};

}  // namespace

int8_t dtype_code(DType dtype) { return kDTypeCodes.at(static_cast<size_t>(dtype)); }

bool is_complex_code(int64_t code) { return code >= 8 && code <= 10; }

Tensor view_data(const TensorValue& tensor, const Bytes& bytes) {
  Dims sizes = tensor.sizes;
  Dims order = tensor.dim_order;
  if (is_complex_code(tensor.dtype_code)) {
    order.push_back(std::ssize(sizes));
    sizes.push_back(2);
  }
  return bytes.as_tensor(dtype_from_code(tensor.dtype_code), sizes,
                         Layout::dense(sizes, order).strides);
}

DType dtype_from_code(int64_t code) { return encoding_of(real_dtype(code)); }

DType real_dtype(int64_t code) {
  // The complex types follow their parts, in the same order.
  return exact_dtype(is_complex_code(code) ? code - 3 : code);
}

DType exact_dtype(int64_t code) {
  const auto index = std::ranges::find(kDTypeCodes, code) - kDTypeCodes.begin();
  if (index == std::ssize(kDTypeCodes))
    unsupported("ExecuTorch's scalar type {} is not supported", code);
  return static_cast<DType>(index);
}

}  // namespace taper::pte
