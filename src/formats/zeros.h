// Tensors of zeros, which need no memory and no place in a file.
#pragma once

#include "taper/tensor.h"

namespace taper {

/// One zero, broadcast to the shape with strides of 0.
Tensor broadcast_zero(DType dtype, const Dims& shape);

/// Whether every byte of every element is 0, which is not so for -0.0. A broadcast element is read
/// once.
bool is_all_zeros(const Tensor& tensor);

/// `broadcast_zero` in place of a tensor that is all zeros, else the tensor itself.
Tensor broadcast_if_zeros(const Tensor& tensor);

}  // namespace taper
