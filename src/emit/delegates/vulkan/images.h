// The limits of ExecuTorch's convolution, and the ways around them.
#pragma once

#include "emit/delegates/vulkan/specs.h"
#include "passes/rewrite.h"

namespace taper::emit::vulkan {

/// One field of each window, as an operator's argument.
Shape each(const std::vector<prim::Window>& windows, int64_t prim::Window::* field);

/// `filter` is the shape of the weight.
bool has_usable_groups(const prim::Convolution& op, const Dims& filter);
bool has_usable_strides(const prim::Convolution& op, const Dims& filter);
bool has_usable_padding(const prim::Convolution& op, const Dims& filter, const Shape& image);

/// A convolution or resize that ExecuTorch refuses, in terms of operators that it takes.
Rewritten adapt_image(Value x, const Specs& specs);

}  // namespace taper::emit::vulkan
