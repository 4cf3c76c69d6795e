// The discrete Fourier transform along one axis: matmuls, marked as an `Fft` where there is a
// kernel. None of these scales.
#pragma once

#include "aten/complex.h"

namespace taper::aten::layer {

Parts dft(const Parts& x, int64_t axis);
Parts inverse_dft(const Parts& x, int64_t axis);
/// The first n / 2 + 1 frequencies, of which the others are conjugates.
Parts real_dft(Value x, int64_t axis);
/// The signal of this length that has these as its first frequencies.
Value inverse_real_dft(const Parts& x, int64_t axis, const Size& length);

/// Gives the bins that are real in the spectrum of a real signal, of that shape, an imaginary part
/// of +0. A rounding error there would flip their phase between pi and -pi. The transforms above do
/// this for their own axis.
Parts with_exact_real_bins(const Parts& spectrum, const Shape& signal, const Dims& axes);

}  // namespace taper::aten::layer
