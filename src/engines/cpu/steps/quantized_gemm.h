// Products whose weights are quantized.
#pragma once

#include "engines/cpu/steps/gemm.h"
#include "engines/cpu/steps/quantized_panels.h"

namespace taper::cpu {

struct QuantizedGemm {
  Tiling tiling;
  Place input;
  QuantizedMatrices weights;
  std::vector<BatchItem> batch;
  Destination to;
};

/// The input is floats, and each task widens the few weights that it is about to use.
void add_weight_only_gemm(Planner& planner, const std::string& name, QuantizedGemm product);
/// The input is bytes. If it is of a `FakeQuantize`, each row has its affine before it. A tap has
/// `tap_terms`.
void add_int8_gemm(Planner& planner, const std::string& name, QuantizedGemm product,
                   const Group& group, int64_t tap_terms);

void plan_quantized_matmul(Planner& planner, const QuantizedWeight& weight, const Group& group);

}  // namespace taper::cpu
