// The inner loops of GEMMs, one for each way to store the factors, and what they are given.
#pragma once

#include <cstddef>
#include <string_view>

#include "engines/cpu/kernels/kernels.h"
#include "taper/tensor.h"

namespace taper::cpu {

/// How a panel of weights lies in memory. It is made of rows with a lane for each column. Each
/// group along K has a row of scales, perhaps one of zero points, and rows of 32-bit words.
///
/// | Bits | A word holds |
/// |---|---|
/// | 8 | Four weights as int8. |
/// | 4 | Eight, each plus 8: four in the low halves of its bytes, and then four in the high. |
/// | 16 | Two int16, one from each half of the group. |
///
/// Floats of any width have a row for each k. Those of 16 bits may have scales too.
/// dynamic_int8.h has what differs for `dynamic_int8_kernel`.
struct WeightFormat {
  int64_t bits;
  int64_t groups;
  int64_t group_size;       ///< Padded with zeros to whole words.
  int64_t scale_bytes = 0;  ///< 2 for bfloat16.
  bool has_zero_points = false;
  // These are for `dynamic_int8_kernel` alone.
  bool has_column_scales = false;  ///< A row of float32 before the groups, which then have none.
  bool is_uneven = false;          ///< As in `prim::Unpack`.
  /// With 2, what rounding an input to int8 loses is rounded and multiplied too.
  uint8_t input_parts = 1;
  float input_limit = 0;  ///< Of the elements of a rounded group, or of its halves' norms.

  bool operator==(const WeightFormat&) const = default;
  int64_t values_per_word() const { return 32 / bits; }
  int64_t k_size() const { return groups * group_size; }
  // These measure one column.
  int64_t leading_bytes() const { return has_column_scales ? 4 : 0; }
  int64_t header_bytes() const { return scale_bytes + (has_zero_points ? 4 : 0); }
  int64_t group_bytes() const { return header_bytes() + (group_size * bits / 8); }
  int64_t bytes() const { return leading_bytes() + (groups * group_bytes()); }
  int64_t words() const { return bytes() / int64_t{sizeof(int32_t)}; }
};

struct WeightPanel {
  WeightFormat format;
  const std::byte* data;
  int64_t columns;  ///< The data is padded to whole vectors.
};

/// Where a kernel's sums go as floats. The pointers are at its first column, and may be null.
struct FloatOutput {
  float* output = nullptr;
  const float* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  const float* residual = nullptr;  ///< Laid out like the output.
};

/// Rows of a GEMM's input, on their way to the form that its microkernel reads.
struct RowBlock {
  std::span<const Tile> tiles;
  WeightFormat format;
  int64_t length;
  const float*
      gains;  ///< For `kInt16Kernel`: one for each element of a row, and a vector more. Or null.
  const float* input;
  float* prepared;
  int64_t prepared_start = 0;  ///< Which of the tiles' output offsets `prepared` stands for.
};

struct Int8Scaling;

/// Part of a GEMM: some tiles, some panels of one width, and a range of K.
/// Each tile goes through all the panels, so that its inputs stay in the first-level cache, and its
/// results are written in order.
struct GemmBlock {
  std::span<const Tile> tiles;
  const Run* runs;
  Interval k_range;
  const void* input;
  /// The first panel, from row `panel_start` of K. Only a single one may end within a vector.
  WeightPanel weights;
  /// Its epilogue is null until the last block of K.
  FloatOutput to;
  /// Whether this range of K is summed by itself and then added to the output, in place of the
  /// bias. A product is then never rounded to the precision of all that came before.
  bool accumulates = false;
  /// The first of the panels that come next. They are fetched into the second-level cache
  /// meanwhile.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bits = 32;  ///< Of one of their columns, for each element of K.
  int64_t input_start = 0;     ///< Which of the tiles' input offsets `input` stands for.
  int64_t panel_start = 0;
  int64_t panels = 1;
  int64_t panel_stride = 0;  ///< Bytes from one to the next.
  int64_t upcoming_stride = panel_stride;
  const Int8Scaling* int8 = nullptr;
  int64_t column = 0;  ///< The first, for `int8`.
};

/// One way to multiply. Tiles, threads and cache blocks are the same for all.
struct Microkernel {
  /// Where a block may cut K.
  enum Cuts : uint8_t { BetweenWords, BetweenGroups, Nowhere };

  std::string_view name;  ///< Begins the name of a step.
  void (*multiply)(const GemmBlock&);
  Cuts cuts;
  int64_t input_bytes = sizeof(float);  ///< Of an element.
  bool takes_many_panels = false;
  /// Brings rows of floats into the form that `multiply` reads. Null if it reads them as they are.
  void (*prepare)(const RowBlock&) = nullptr;
  /// The floats that a prepared row of this length takes.
  int64_t (*prepared_length)(const WeightFormat&, int64_t length) = nullptr;
  /// Writes a range of K as a wider panel, of at most a float for each element, which `multiply`
  /// then gets in place of the packed one. Null if it reads that.
  void (*unpack)(const WeightPanel&, Interval k_range, float* panel) = nullptr;
};

/// The most rows that a GEMV kernel takes. More pay for unpacking the weights first.
inline constexpr int64_t kMaxGemvRows = 4;

/// Applies only the epilogue, to sums that are in the output already.
void finish_tiles(std::span<const Tile> tiles, int64_t columns, const FloatOutput& to);

void multiply_floats(const GemmBlock& gemm);
extern const Microkernel kFloat32Kernel;

/// Both factors as int16, in groups along K whose sums cannot overflow. An element of K is a word
/// here, and a row of the input has its groups' scales where the panel has its own.
extern const Microkernel kInt16Kernel;

/// The same for the 8-bit panels of `dynamic_int8_kernel` that have scales by column, which are
/// widened first. A group's length is a multiple of 8.
extern const Microkernel kWidenedInt8Kernel;

/// Floats times float16 or bfloat16 weights, exactly. The GEMV takes no scales.
const Microkernel& half_kernel(DType weights, bool is_gemv);

/// Floats times int8 or int4 weights.
extern const Microkernel kWeightOnlyKernel;
extern const Microkernel kWeightOnlyGemvKernel;

/// Floats that are rounded on the fly, times int8 or int4 weights without zero points. An element
/// of K is a word of a prepared row.
const Microkernel& dynamic_int8_kernel(const WeightFormat& format, int64_t rows);

/// uint8 activations times int8 or int4 weights without zero points. Runs are of whole words.
extern const Microkernel kInt8Kernel;

}  // namespace taper::cpu
