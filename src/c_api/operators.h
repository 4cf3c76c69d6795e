// Custom operators whose kernels are C functions.
#pragma once

#include <string>

#include "taper/c_api.h"
#include "taper/operators.h"

namespace taper::c_api {

/// It points into the view, which must be contiguous.
taper_tensor to_c(const TensorView& tensor);

OperatorKernel wrap_kernel(std::string name, taper_kernel kernel, void* context);

}  // namespace taper::c_api
