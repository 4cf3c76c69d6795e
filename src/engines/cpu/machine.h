// What the choice of blocks and algorithms rests on.
#pragma once

#include <atomic>
#include <cstdint>

#include "engines/cpu/kernels/kernels.h"

namespace taper::cpu {

/// In what `dynamic_int8_kernel` sums its products. With `None`, floats are quicker.
enum class Int8Sums : uint8_t { None, InInt16, InInt32 };

struct Machine {
  SimdFacts simd;
  int64_t threads;
  /// Floats that fit in one core's second-level cache.
  int64_t cache_floats;
  /// How many products of int16 a core sums in the time of one of floats.
  double int16_speed;
  Int8Sums int8_sums = Int8Sums::None;
};

Machine detect_machine(int threads);

/// Instructions that sum products of integers: VNNI or Arm's dot product, and then Arm's i8mm.
enum class DotProducts : uint8_t { None, OfVectors, OfMatrices };

/// What the processor has for the vectors of one of Highway's targets.
DotProducts dot_products(int64_t target);
/// Tests lower this, to reach the kernels of processors that have less.
inline std::atomic<DotProducts> most_dot_products = DotProducts::OfMatrices;

}  // namespace taper::cpu
