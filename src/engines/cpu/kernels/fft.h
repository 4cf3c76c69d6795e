// The fast Fourier transform of a vector of signals, one in each lane.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace taper::cpu {

/// A mixed-radix transform in place, by decimation in frequency.
struct FftPlan {
  /// A real signal of even length is taken as a complex one of half that.
  FftPlan(int64_t signal_length, bool is_real);

  int64_t length;  ///< Of the complex transform.
  bool is_halved;
  std::vector<int32_t> radices;
  /// exp(-2 pi i k / n), for each k below the signal's length n.
  std::vector<std::complex<float>> roots;
  std::vector<int32_t> places;  ///< Where each frequency ends up.
};

/// A complex number is two vectors, the real one first. `signal` holds `plan.length` of them, and
/// is overwritten. `spectrum` gets the first `count` frequencies.
void transform_lanes(const FftPlan& plan, float* signal, int64_t count, float* spectrum);

}  // namespace taper::cpu
