#pragma once

#include "engines/cpu/quantized_nodes.h"
#include "engines/cpu/steps/gemm.h"
#include "engines/cpu/steps/requantizer.h"

namespace taper::cpu {

/// A quantized weight as the right-hand side of GEMMs.
struct QuantizedMatrices {
  PackedMatrices packed;
  /// For int8 activations: [matrix, tap, column], the sum of the dequantized weights.
  const float* tap_sums;
};

/// For int8 activations, the last axis of K is padded to whole words, and each tap, which is one
/// run along that axis, gets its sum. Float activations are rounded on the fly where the program
/// allows that.
QuantizedMatrices pack_quantized(Planner& planner, const QuantizedWeight& weight,
                                 const WeightOrder& order, bool is_int8, int64_t gemm_rows);

/// A quantized depthwise weight, as `convolve_depthwise` takes it.
const int8_t* pack_depthwise(Planner& planner, const QuantizedWeight& weight);
/// What goes with it.
Requantizer depthwise_requantizer(Planner& planner, const QuantizedWeight& weight,
                                  const Group& group, const Tiling& tiling);

}  // namespace taper::cpu
