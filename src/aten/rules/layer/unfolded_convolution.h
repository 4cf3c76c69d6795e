#pragma once

#include <string>

#include "aten/rules/layer/maths.h"

namespace taper::aten::layer {

/// Fails a call in which one of the sizes is less.
void check_at_least(Builder& builder, const Shape& sizes, int64_t least,
                    const std::string& message);

/// A convolution of a batch, without padding or bias, as products of the filters and unfolded
/// patches. Every size may vary. The lists have an item for each axis.
Value unfolded_convolution(Value x, Value weight, const Shape& stride, const Shape& dilation,
                           const Size& groups);

}  // namespace taper::aten::layer
