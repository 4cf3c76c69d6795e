// Factors as int16, with about float16's accuracy.
//
// Each group along K is scaled to a Euclidean norm, an input's under 2^15 and a column's under
// 2^16. By Cauchy and Schwarz, no sum of their products can then leave int32.
//
// Errors are in proportion to those norms. So that a large input with small weights does not drown
// the others, each input is first multiplied by its gain, which is the typical size of its weights,
// and those are divided by it.
#pragma once

#include "engines/cpu/kernels/microkernels.h"

namespace taper::cpu {

/// Errors grow with the root of a group's length, and here equal float16's.
inline constexpr int64_t kLongestInt16Group = 1024;

/// A group's length is a multiple of this: the inner loop takes two words at a time.
inline constexpr int64_t kInt16GroupStep = 4;

/// A panel of floats as [tap, channel, column].
struct FloatPanel {
  const float* data;
  int64_t taps;
  int64_t channels;
  int64_t width;
};

/// Adds to each channel its share of each column's energy. Returns false if a weight is not finite,
/// or is near overflow.
bool add_energy_shares(const FloatPanel& panel, float* shares);

/// No group spans two taps.
void round_panel(const FloatPanel& panel, const float* inverse_gains, const WeightFormat& format,
                 std::byte* rounded);

void round_rows(const RowBlock& rows);

/// The Euclidean norms of rows that lie `stride` apart, and their inverses. None is zero.
void row_norms(const float* x, int64_t stride, int64_t length, std::span<float> norms,
               float* inverses);

}  // namespace taper::cpu
