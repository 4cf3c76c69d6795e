#pragma once

#include "passes/rewrite.h"

namespace taper {

/// A large primitive in terms of smaller ones, for a target that lacks it. Nothing if there is no
/// such form. `optimise` puts activations, RMS norms and attention back together.
///
/// It covers SiLU, hard sigmoid, hard swish, safe softmax, norms, attention, resizing, transposed
/// convolution, and the padding of a convolution.
Rewritten decompose(Value x);

/// A convolution, pool or resize over one axis as the same over two, the first of which has size 1.
Value as_two_dimensional(Value x);

}  // namespace taper
