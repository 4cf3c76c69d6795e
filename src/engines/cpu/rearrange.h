// Patterns that move arithmetic to where the CPU engine's kernels do it for less. Each may change
// the last bit of a result.
#pragma once

#include "passes/rewrite.h"

namespace taper::cpu {

/// A batch norm that could not be folded into a convolution becomes a depthwise filter of one tap,
/// which takes its activation along in one pass.
Rewritten batch_norm_as_filter(Value x, const Uses& uses);

/// A group or instance norm takes its statistics channel by channel, so that the image need not be
/// transposed and back.
Rewritten norm_by_channels(Value x, const Uses& uses);

/// Where channels are scaled before a convolution, as by a squeeze and excitation, scales the
/// weights instead, if those are far fewer.
Rewritten gate_weights(Value x, const Uses& uses);

/// Shifted windows add a bias to their scores, and then a mask through another view. As one
/// constant, those leave plain attention.
Rewritten merge_score_biases(Value x, const Uses& uses);

/// Attention's queries, keys and values come from one matmul, if they were three of one input. That
/// is then read, and rounded, once.
Rewritten merge_projections(Value x, const Uses& uses);

}  // namespace taper::cpu
