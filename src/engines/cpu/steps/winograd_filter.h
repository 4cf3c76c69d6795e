// The filters that Winograd's algorithm convolves as accurately as a direct sum does.
#pragma once

#include <span>

#include "engines/cpu/steps/panels.h"

namespace taper::cpu {

/// Sets how strongly a 3x3 filter weighs each input channel, for `classify_patch`. The filter is
/// packed as [tap, input, output].
///
/// All gains are zero if the filter must be applied directly. That is so if a weight is not finite,
/// if an output's weights are whole numbers, whose sums can be exact, or if an output has
/// zeros or all but ignores channels or taps. Its own window may then be empty where the others'
/// are not. A filter that `is_quantized` need only be finite: its rounding made such zeros, and has
/// cost more than the transforms will.
void measure_gains(const Panels& panels, const float* filter, bool is_quantized,
                   std::span<float> gains);

}  // namespace taper::cpu
