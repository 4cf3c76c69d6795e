// The discrete Fourier transform along one axis, made of matrix products. None of these scales.
#pragma once

#include "aten/complex.h"

namespace taper::aten::layer {

Parts dft(const Parts& x, int64_t axis);
Parts inverse_dft(const Parts& x, int64_t axis);
/// The first n / 2 + 1 frequencies, of which the others are conjugates.
Parts real_dft(Value x, int64_t axis);
/// The signal of this length that has these as its first frequencies.
Value inverse_real_dft(const Parts& x, int64_t axis, const Size& length);

}  // namespace taper::aten::layer
