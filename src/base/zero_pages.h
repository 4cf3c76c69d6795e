// Tensors that start as zeros, such as KV caches, and cost only as far as they are written.
#pragma once

#include "taper/tensor.h"

namespace taper {

/// A contiguous tensor of zeros, writable through `mutable_data()`. All of it counts toward the
/// memory limit, but a large one takes physical memory only for the pages that are written.
Tensor lazy_zeros(DType dtype, const Dims& shape);

/// Copies `from`, which has the same type and shape, to a tensor from `lazy_zeros`. Zeros are
/// written only over what is not zero, so they commit no page, and no page is given back.
///
/// The time taken follows the pages that were touched if `from` is one broadcast zero, or views the
/// memory of another tensor from `lazy_zeros`. Any other is read in full.
void assign_sparsely(Tensor& to, const TensorView& from);

}  // namespace taper
