#pragma once

#include "passes/rewrite.h"

namespace taper {

/// A large primitive in terms of smaller ones, for a target that lacks it. Nothing if there is no
/// such form. `optimize` puts activations, RMS norms and attention back together.
///
/// It covers SiLU, hard sigmoid, hard swish, safe softmax, norms, attention, resizing, transposed
/// convolution, the padding of a convolution, and quantization.
Rewritten decompose(Value x);

/// Zeros in place of the rows of x for which `scores` are all minus infinity.
Value zero_fully_masked_rows(Value x, Value scores, int64_t axis);

/// Attention with a plain softmax. If it is safe, fully masked rows are found from the mask, which
/// is smaller than the scores and which layers share.
Value decompose_by_mask(const prim::Attention& op, const Values& operands);

/// A convolution, pool or resize over one axis as the same over two, the first of which has size 1.
Value as_two_dimensional(Value x);

/// A concatenation of concatenations, each of `most` parts at most.
Value join_in_runs(const Values& parts, int64_t axis, int64_t most);

}  // namespace taper
