// Tells weights from the tables that a formula made.
#pragma once

#include "taper/tensor.h"

namespace taper {

/// Whether a contiguous float32 matrix looks like the result of training: finite noise of both
/// signs. Networks tolerate more noise there. They do not in a Fourier basis, a table of angles, a
/// filter bank, an interpolation or a mask, whose terms must cancel or vanish exactly.
bool looks_learned(const Tensor& matrix);

/// Whether a learned matrix weighs some of its inputs far more or less than most, as it would to
/// undo their units. Each input has an equal number of neighboring columns.
bool has_mixed_units(const Tensor& matrix, int64_t inputs);

}  // namespace taper
