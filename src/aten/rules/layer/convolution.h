#pragma once

#include "aten/rules/layer/maths.h"

namespace taper::aten::layer {

/// ATen's `convolution`.
Value convolution(Value x, Value weight, MaybeValue bias, const Dims& stride, const Dims& padding,
                  const Dims& dilation, bool transposed, const Dims& output_padding,
                  int64_t groups);

}  // namespace taper::aten::layer
