// What the choice of blocks and algorithms rests on.
#pragma once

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

/// While it lives, this thread treats subnormal floats as zero. Trained weights hold many, and on
/// x86 each costs a hundred cycles. Products use it; elementwise arithmetic does not.
class FlushSubnormals {
 public:
  FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals();

 private:
  [[maybe_unused]] uint32_t saved_ = 0;
};

}  // namespace taper::cpu
