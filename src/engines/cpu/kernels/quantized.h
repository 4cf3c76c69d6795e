// The kernels for quantized values. Activations are always uint8, which dot products take.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "engines/cpu/kernels/kernels.h"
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

/// How a panel of quantized weights lies in memory. For each group along K it has a row of scales,
/// perhaps one of zero points, and rows of 32-bit words. A row has a lane for each column.
///
/// A word holds four weights as int8. At 4 bits it holds eight, each plus 8: the first four in the
/// low halves of its bytes, and the others in the high halves.
struct WeightFormat {
  int64_t bits;
  int64_t groups;
  int64_t group_size;     ///< Padded with zeros to whole words.
  bool has_short_scales;  ///< As bfloat16.
  bool has_zero_points;

  int64_t values_per_word() const { return 32 / bits; }
  int64_t k_size() const { return groups * group_size; }
  // These count the bytes of one column.
  int64_t scale_bytes() const { return has_short_scales ? 2 : 4; }
  int64_t header_bytes() const { return scale_bytes() + (has_zero_points ? 4 : 0); }
  int64_t group_bytes() const { return header_bytes() + (group_size * bits / 8); }
  int64_t bytes() const { return groups * group_bytes(); }
};

struct WeightPanel {
  WeightFormat format;
  const std::byte* data;
  int64_t columns;  ///< The data is padded to whole vectors.
};

/// Where a kernel's sums go as floats. The pointers are at its first column.
struct FloatOutput {
  float* output;
  const float* bias;
  const Epilogue* epilogue;
  const float* residual;
};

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

/// Rows of uint8 activations times a panel without zero points, summed in int32. Runs are of whole
/// words.
struct Int8Gemm {
  std::span<const Tile> tiles;
  const Run* runs;
  WeightPanel weights;
  const uint8_t* input;
};

/// Beyond this K, int32 could overflow.
inline constexpr int64_t kMaxInt8K = 1 << 16;

/// The input's quantization, which turns int32 accumulators into sums of dequantized values.
struct InputQuantization {
  /// Null if each row has its own, just before its first byte.
  const QuantParams* params;
  /// For each region of tiles, a row with the sum of each column's weights in those tiles' runs.
  const float* weight_sums;
  int64_t region_stride;
};

void int8_gemm(const Int8Gemm& gemm, const InputQuantization& quantization, const FloatOutput& to);
/// The requantizing form. The weights must be one group.
void int8_gemm(const Int8Gemm& gemm, const Requantization& to);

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

// Weight-only quantization: float activations times quantized weights

/// The most rows that `weight_only_gemv` takes. More pay for dequantizing the weights first.
inline constexpr int64_t kMaxGemvRows = 4;

/// Writes a row as `weight_only_gemv` reads it, in `format.k_size() + format.groups` floats.
void prepare_gemv_row(const WeightFormat& format, std::span<const float> row, float* prepared);
void weight_only_gemv(const Tile& tile, const float* prepared, const WeightPanel& weights,
                      const FloatOutput& to);

/// Dequantizes a range of K into a panel for `gemm_microkernel`. The range starts at a word, and
/// all its words are written.
void dequantize_panel(const WeightPanel& weights, Interval k_range, float* panel);

}  // namespace taper::cpu
