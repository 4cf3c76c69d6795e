// NumPy's .npy format.
#pragma once

#include <string>

#include "base/memory.h"

namespace taper {

/// Takes either byte order, and C or Fortran order. The result is contiguous.
Tensor read_npy(const Bytes& file);

/// What goes before a contiguous tensor's bytes. Throws for bfloat16 and float8, which NumPy lacks.
std::string npy_header(const TensorView& tensor);

}  // namespace taper
