// How a GEMM is divided among workgroups.
#pragma once

#include <cstdint>

#include "engines/vulkan/kernel.h"
#include "engines/vulkan/traits.h"

namespace taper::vulkan {

struct GemmSize {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t k_size;
  int64_t right_bits = 0;  ///< Of each weight, if they are quantized.
};

struct Tiling {
  Kernel kernel;
  int64_t groups = 0;
  /// A GEMM of few tiles is also split along K, so that it fills the device. A second
  /// dispatch then adds up the splits.
  int64_t splits = 1;
  int64_t chunk = 0;  ///< The K of one split.
};

/// The tiling that a cost model expects to be fastest.
Tiling choose_tiling(const GemmSize& size, const Traits& traits, bool allows_halves);

}  // namespace taper::vulkan
