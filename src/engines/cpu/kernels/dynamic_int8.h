// Quantized weights times inputs that are rounded to int8 on the fly, in groups along K.
//
// x86 multiplies unsigned bytes by signed ones. The weights are the unsigned side: they are stored
// with `kDynamicWeightOffset` added, and each sum starts from a word that takes it away again.
//
// Without VNNI, widening each pair of products to 32 bits would cost as much as computing it. So a
// whole group is summed in two int16, one for each half of a word. An input group is scaled until
// each half has a Euclidean norm of at most `WeightFormat::input_limit`. By Cauchy and Schwarz the
// sums then end within int16, whether or not they wrap around on the way.
#pragma once

#include <hwy/detect_compiler_arch.h>

#include "engines/cpu/kernels/microkernels.h"

namespace taper::cpu {

inline constexpr int kDynamicWeightOffset = HWY_ARCH_ARM_A64 != 0 ? 0 : 128;

/// A group's length is a multiple of this: the inner loop takes two words of inputs at a time.
inline constexpr int64_t kDynamicGroupStep = 8;
/// Longer groups are quicker and less exact. A transformer's inputs have outliers, which a filter's
/// lack, so in int16 a filter's groups may be twice as long as this.
inline constexpr int64_t kInt16SumGroup = 32;
/// Of sums in int32, which leave the inputs a full 8 bits.
inline constexpr int64_t kLongestDynamicGroup = 128;

/// For more rows, 4-bit weights are unpacked once for all tiles, and not in registers.
inline constexpr int64_t kMostNibbleRows = 3;

/// With a larger norm, two products could saturate before they reach the sum.
inline constexpr float kLargestInputNorm = 90;

/// A group of a prepared row has a float scale, the word that its sums start from, and then bytes.
inline constexpr int64_t kDynamicHeaderWords = 2;

/// The words that one group of weights reads from a prepared row.
inline int64_t input_words_of_group(const WeightFormat& format) {
  return format.input_parts * (kDynamicHeaderWords + (format.group_size / 4));
}

/// A group with an infinity or a NaN gives NaN.
void round_rows_to_int8(const RowBlock& rows);

}  // namespace taper::cpu
