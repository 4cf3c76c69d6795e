#pragma once

#include <memory>

#include "openvino/api/library.h"
#include "taper/tensor.h"

namespace taper::openvino {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// A tensor over contiguous memory that stays the caller's.
Owned<c::Tensor> wrap(DType dtype, const Dims& shape, const void* data);

}  // namespace taper::openvino
