#pragma once

#include "aten/rules/layer/maths.h"

namespace taper::aten::layer {

/// ATen's `convolution`, in which the weight's sizes and all of these numbers may vary.
Value varying_convolution(Value x, Value weight, MaybeValue bias, const Shape& stride,
                          const Shape& padding, const Shape& dilation, bool transposed,
                          const Shape& output_padding, const Size& groups);

/// The same for the padding "same".
Value varying_same_convolution(Value x, Value weight, MaybeValue bias, const Shape& stride,
                               const Shape& dilation, const Size& groups);

}  // namespace taper::aten::layer
