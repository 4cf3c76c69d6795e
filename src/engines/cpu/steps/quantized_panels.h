#pragma once

#include "engines/cpu/quantized_nodes.h"
#include "engines/cpu/steps/gemm.h"

namespace taper::cpu {

/// A quantized weight as the right-hand side of products.
struct QuantizedMatrices {
  Panels panels;
  QuantizedPanels packed;

  WeightPanel panel(int64_t matrix, int64_t index) const {
    const int64_t column = (matrix * panels.padded_columns()) + panels.columns(index).begin;
    return {packed.format, packed.data + (column * packed.format.bytes()),
            panels.columns(index).size()};
  }
};

/// `for_bytes`, the last axis of the terms is padded to whole words, and each tap, which is one run
/// along that axis, gets its sum.
QuantizedMatrices pack_quantized(Planner& planner, const QuantizedWeight& weight,
                                 int64_t batch_axes, const Arrange& arrange, bool for_bytes);

/// A quantized depthwise weight, as `convolve_depthwise` takes it.
struct QuantizedFilters {
  const int8_t* weights;
  /// These two are as a `Requantizer` takes them.
  Dims channels;
  std::vector<float> sums;
};

QuantizedFilters pack_depthwise(Planner& planner, const QuantizedWeight& weight,
                                const Tiling& tiling);

}  // namespace taper::cpu
