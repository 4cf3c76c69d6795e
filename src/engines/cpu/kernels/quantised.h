// The kernels for quantised values. Activations are always uint8, which dot products take.
#pragma once

#include <cstddef>

#include "engines/cpu/kernels/kernels.h"
#include "graph/quantised.h"

namespace taper::cpu {

/// How floats become bytes. NaN becomes any byte.
struct Rounding {
  Affine affine;
  float low = 0;
  float high = UINT8_MAX;
};

void quantise_floats(const float* x, const Rounding& rounding, std::span<uint8_t> out);
void dequantise_bytes(const uint8_t* x, Affine affine, std::span<float> out);

/// The grid that a `Discretise` gives a block.
Affine choose_affine(const prim::Discretise& op, std::span<const float> block);

/// How a panel of quantised weights lies in memory. For each group of terms it has a row of scales,
/// perhaps one of zero points, and rows of 32-bit words. A row has a lane for each column.
///
/// A word holds four terms as int8. At 4 bits it holds eight, each plus 8: the first four in the
/// low halves of its bytes, and the others in the high halves.
struct WeightFormat {
  int64_t bits;
  int64_t groups;
  int64_t group_terms;    ///< Padded with zeros to whole words.
  bool has_short_scales;  ///< As bfloat16.
  bool has_zero_points;

  int64_t word_terms() const { return 32 / bits; }
  int64_t terms() const { return groups * group_terms; }
  // These count the bytes of one column.
  int64_t scale_bytes() const { return has_short_scales ? 2 : 4; }
  int64_t header_bytes() const { return scale_bytes() + (has_zero_points ? 4 : 0); }
  int64_t group_bytes() const { return header_bytes() + (group_terms * bits / 8); }
  int64_t bytes() const { return groups * group_bytes(); }
};

struct WeightPanel {
  WeightFormat format;
  const std::byte* data;
  int64_t columns;  ///< It is padded to whole vectors.
};

/// Where a kernel's sums go. The pointers are at its first column.
struct Delivery {
  std::byte* output;  ///< Bytes if there is a rounding, and else floats.
  const float* bias;
  /// With a rounding, it may only clamp.
  const Epilogue* epilogue;
  const float* residual;
  const Rounding* rounding;
};

/// Rows of bytes times a panel without zero points, summed in int32. Runs are of whole words.
struct ByteProduct {
  std::span<const Tile> tiles;
  const Run* runs;
  WeightPanel weights;
  const uint8_t* input;
  /// Null if each row has its own, just before its first byte.
  const Affine* affine;
  /// For each region of tiles, a row with the sum of each column's weights in those tiles' runs.
  const float* weight_sums;
  int64_t sums_stride;
  Delivery to;
};

/// Beyond this many terms, int32 could overflow.
inline constexpr int64_t kMostByteTerms = 1 << 16;

void multiply_bytes(const ByteProduct& product);

/// As `WindowSweep`, for a depthwise convolution or, without weights, a max pool.
struct ByteSweep {
  std::span<const Tile> tiles;
  const Run* runs;
  int64_t channels;
  const uint8_t* input;
  Affine affine;
  const int8_t* weights;  ///< A row of whole vectors for each tap.
  const float* scales;    ///< Whole vectors.
  Delivery to;
};

void sweep_bytes(const ByteSweep& sweep);

// Floats times quantised weights

/// The most rows that `multiply_thin` takes. More pay for widening the weights first.
inline constexpr int64_t kMostThinRows = 4;

/// A row as `multiply_thin` reads it, in `format.terms() + format.groups` floats.
void prepare_thin_row(const WeightFormat& format, std::span<const float> row, float* prepared);
void multiply_thin(const Tile& tile, const float* prepared, const WeightPanel& weights,
                   const Delivery& to);

/// Some terms as a panel for `multiply_tiles`. They start at a word, and all their words are
/// written.
void widen_panel(const WeightPanel& weights, Interval terms, float* panel);

}  // namespace taper::cpu
