// Depthwise convolution of a channel block: a few vectors of an image's channels, in a buffer of
// their own.
#pragma once

#include "engines/cpu/kernels/kernels.h"

namespace taper::cpu {

/// The kernel reads neighboring pixels at offsets that are known while compiling.
inline constexpr int64_t kLongestBlockStride = 2;

/// A convolution whose groups lie within vectors, so that each lane has weights of its own.
///
/// For groups of several channels, the sums are rotated within their groups before each turn over
/// the taps. Each thereby meets every input of its group, and ends where it began.
struct ChannelBlockFilter {
  /// Pixels of `SimdFacts::block_vectors` vectors, with the padding as zeros.
  const float* input;
  int64_t row_step;     ///< From the inputs of one row of outputs to those of the next, in floats.
  int64_t column_step;  ///< In pixels.
  std::span<const int32_t> taps;  ///< Offsets from a window's corner.
  int64_t group_channels;
  /// A row of whole vectors for each turn and tap. In turn p, input c of a group feeds its output
  /// (c + p + 1) % `group_channels`.
  const float* weights;
  const float* bias;
  int64_t channels;
  int64_t rows;
  int64_t columns;
  float* output;
  int64_t pixel_stride;
  const Epilogue* epilogue;
  const float* residual;
};

void filter_channel_block(const ChannelBlockFilter& filter);

/// Rows of floats that lie evenly apart.
struct StridedRows {
  float* first;
  int64_t count;
  int64_t length;
  int64_t stride;
};

void activate_channel_block(prim::Unary::Kind activation, bool is_approximate,
                            const StridedRows& rows);
/// Copies some channels of `pixels` pixels that lie `stride` apart into a channel block.
void copy_to_channel_block(const float* from, int64_t stride, int64_t channels, int64_t pixels,
                           float* to);

}  // namespace taper::cpu
