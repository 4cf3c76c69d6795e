// What the choice of blocks and algorithms rests on.
#pragma once

#include <atomic>
#include <cstdint>

#include "engines/cpu/kernels/kernels.h"

namespace taper::cpu {

struct Machine {
  SimdFacts simd;
  int64_t threads;
  /// Floats that fit in one core's second-level cache.
  int64_t cache_floats;
};

Machine detect_machine(int threads);

/// Whether the processor has dot products of bytes for the vectors of one of Highway's targets.
bool has_dot_products(int64_t target);
/// Tests clear this, to reach the kernels of processors that have none.
inline std::atomic<bool> may_use_dot_products = true;

}  // namespace taper::cpu
