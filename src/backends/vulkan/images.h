// The limits of stock's convolution, and the ways around them.
#pragma once

#include "backends/vulkan/specs.h"
#include "passes/rewrite.h"

namespace taper::vulkan {

/// `filter` is the shape of the weight.
bool has_usable_groups(const prim::Convolution& op, const Dims& filter);
bool has_usable_strides(const prim::Convolution& op, const Dims& filter);
bool has_usable_padding(const prim::Convolution& op, const Dims& filter, const Shape& image);

/// A convolution or resize that stock refuses, in terms of operators that it takes.
Rewritten adapt_image(Value x, const Specs& specs);

}  // namespace taper::vulkan
