// GEMMs whose weights are quantized.
#pragma once

#include "engines/cpu/steps/gemm.h"
#include "engines/cpu/steps/quantized_panels.h"

namespace taper::cpu {

struct QuantizedGemm {
  const Tiling* tiling;
  Place input;
  QuantizedMatrices weights;
  std::vector<BatchItem> batch;
  Destination to;
};

/// The input is floats, and each task widens the few weights that it is about to use.
void add_weight_only_gemm(Planner& planner, const std::string& name, QuantizedGemm gemm);
/// The input is uint8. If it is of a `FakeQuantize`, each row has its `QuantParams` before it. A
/// tap spans `tap_length` of K.
void add_int8_gemm(Planner& planner, const std::string& name, QuantizedGemm gemm,
                   const Group& group, int64_t tap_length);

void plan_quantized_matmul(Planner& planner, const QuantizedWeight& weight, const Group& group);

}  // namespace taper::cpu
