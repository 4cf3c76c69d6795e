// GEMMs whose weights are quantized.
#pragma once

#include "engines/cpu/steps/gemm.h"
#include "engines/cpu/steps/quantized_panels.h"

namespace taper::cpu {

/// The input is uint8. If it is of a `FakeQuantize`, each row has its `QuantParams` before it. A
/// tap spans `tap_length` of K.
Int8Scaler int8_scaler(Planner& planner, const Group& group, const Tiling& tiling,
                       const QuantizedMatrices& weights, int64_t matrices, int64_t tap_length);

Gemm quantized_matmul(Planner& planner, const QuantizedWeight& weight, const Group& group);

}  // namespace taper::cpu
