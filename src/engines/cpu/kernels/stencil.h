// Windows over planar images, with vectors along the rows.
#pragma once

#include <cstdint>
#include <span>

#include "engines/cpu/kernels/kernels.h"

namespace taper::cpu {

/// Some rows of a few output channels. The input is padded, and neighboring outputs read
/// neighboring elements. It may be read up to a vector past the end of a row.
struct Stencil {
  enum Kind : uint8_t { Convolution, Mean, Max, ArgMax } kind;
  const float* input;
  int64_t input_pitch;            ///< From one output row's windows to the next one's.
  std::span<const int32_t> taps;  ///< Offsets in the input.
  int64_t rows;
  int64_t columns;
  float* output;
  int64_t output_pitch;

  // For `Convolution`.
  int64_t channels = 1;
  int64_t channel_stride = 0;
  const float* weights = nullptr;  ///< A row of taps for each channel.
  const float* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  const float* residual = nullptr;

  // For `Mean`: a sum is multiplied by those of its row and its column.
  const float* row_scales = nullptr;
  const float* column_scales = nullptr;

  /// For `ArgMax`: what to store for each tap that wins, as the bits of an int32. If all are minus
  /// infinity, it stores `kNoTap`.
  const int32_t* labels = nullptr;
  static constexpr int32_t kNoTap = -1;
};

void run_stencil(const Stencil& stencil);

}  // namespace taper::cpu
