#pragma once

#include "passes/rewrite.h"

namespace taper {

/// A convolution in the forms that kernels take: not transposed, with one filter for each channel
/// if it is depthwise, and without taps that read only padding. Any other value stays as it is.
Value plain_convolution(Value x);

/// Whether each of several channels has one filter of its own. The weight tells, since the image's
/// channels may be a symbol while nodes are fused, and a number when they are planned.
bool is_depthwise(const prim::Convolution& op, const TensorType& weight);

}  // namespace taper
