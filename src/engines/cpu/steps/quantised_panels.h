#pragma once

#include "engines/cpu/quantised.h"
#include "engines/cpu/steps/product.h"

namespace taper::cpu {

/// A quantised weight as the right-hand side of products.
struct NarrowMatrices {
  Panels panels;
  NarrowPanels packed;

  WeightPanel panel(int64_t matrix, int64_t index) const {
    const int64_t column = (matrix * panels.padded_columns()) + panels.columns(index).begin;
    return {packed.format, packed.data + (column * packed.format.bytes()),
            panels.columns(index).size()};
  }
};

/// `for_bytes`, the last axis of the terms is padded to whole words, and each tap, which is one run
/// along that axis, gets its sum.
NarrowMatrices pack_narrow(Planner& planner, const QuantisedWeight& weight, int64_t batch_axes,
                           const Arrange& arrange, bool for_bytes);

/// A quantised depthwise weight, as `convolve_depthwise` takes it.
struct NarrowFilters {
  const int8_t* weights;
  /// These two are as a `Requantiser` takes them.
  Dims channels;
  std::vector<float> sums;
};

NarrowFilters pack_depthwise(Planner& planner, const QuantisedWeight& weight, const Tiling& tiling);

}  // namespace taper::cpu
