// The kernels for quantized values. Activations are always uint8, which dot products take.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "engines/cpu/kernels/microkernels.h"
#include "graph/quant_params.h"

namespace taper::cpu {

/// The uint8 values that a result may have. `low` and `high` count from the zero point.
struct Uint8Range {
  int32_t zero_point;
  int32_t low;
  int32_t high;
};

/// How floats are quantized to uint8. NaN becomes any value.
struct Quantizer {
  QuantParams params;
  int32_t low = 0;
  int32_t high = UINT8_MAX;

  Uint8Range range() const {
    const auto zero = static_cast<int32_t>(std::isnan(params.zero_point) ? 0 : params.zero_point);
    return {zero, low - zero, high - zero};
  }
};

void quantize_floats(const float* x, const Quantizer& quantizer, std::span<uint8_t> out);
void dequantize_uint8(const uint8_t* x, QuantParams params, std::span<float> out);

/// The scale and zero point that a `FakeQuantize` gives a block.
QuantParams dynamic_quant_params(const prim::FakeQuantize& op, std::span<const float> block);

/// Where a kernel's sums go as uint8: round(sum * gain + offset), within a range.
struct Requantization {
  uint8_t* output;
  const float* gains;
  const float* offsets;  ///< A row for each region of tiles.
  int64_t region_stride;
  Uint8Range range;

  /// A uint8 tensor laid out like the output, or null. With one, what is stored is rounded again,
  /// from result * own_gain + residual * gain + offset.
  const uint8_t* residual;
  struct Sum {
    float own_gain;
    float gain;
    float offset;
    Uint8Range range;
  } sum;
};

/// What the processor's dot products subtract from each uint8 input, and so from the zero point.
int32_t input_offset();

/// Beyond this K, int32 could overflow.
inline constexpr int64_t kMaxInt8K = 1 << 16;

/// What `kInt8Kernel` makes of its int32 sums. The pointers are at a matrix's first column.
struct Int8Scaling {
  /// Of the input. Null if each row has its own, just before its first byte.
  const QuantParams* params;
  /// For each region of tiles, a row with the sum of each column's weights in those tiles' runs.
  const float* weight_sums;
  int64_t region_stride;
  /// In place of those, for a result in uint8. The weights must then be one group.
  std::optional<Requantization> requantization;
};

/// A `WindowOp` on uint8. Channels go in blocks of four vectors' lanes. The last block ends at the
/// last channel, and overlaps the one before if there is one.
struct Int8Windows {
  std::span<const Tile> tiles;
  const Run* runs;
  int64_t channels;
  const uint8_t* input;
};

inline int64_t block_start(int64_t block, int64_t width, int64_t channels) {
  return std::max<int64_t>(std::min(block * width, channels - width), 0);
}

/// `weights` are [block, tap, channel]. Within a block, gains and offsets are [channel % 4, lane].
void convolve_depthwise(const Int8Windows& op, const int8_t* weights, int64_t taps,
                        const Requantization& to);
void max_pool_uint8(const Int8Windows& op, Uint8Range range, uint8_t* output);

}  // namespace taper::cpu
