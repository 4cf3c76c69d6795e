// Matrix products that read both operands where they lie, for those too small or too thin to repay
// packing.
#pragma once

#include <cstdint>
#include <span>

#include "engines/cpu/kernels/kernels.h"

namespace taper::cpu {

/// Where one product of a batch has its operands and its result.
struct ProductOffsets {
  int64_t a;
  int64_t b;
  int64_t output;
};

/// The rows of a are adjacent along K. So are the columns of b, or else its rows along N.
struct UnpackedGemm {
  std::span<const ProductOffsets> batch;
  int64_t rows;
  int64_t columns;
  int64_t k;
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t b_stride;  ///< Along its axis that is not adjacent.
  bool is_b_transposed;
  float* output;
  int64_t output_stride;
  const float* bias;
  const Epilogue* epilogue;
  const float* residual;
};

void multiply_unpacked(const UnpackedGemm& gemm);

}  // namespace taper::cpu
