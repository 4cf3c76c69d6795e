// The SIMD kernels. Each is written once, compiled for every instruction set, and chosen at run
// time. They take pointers and counts, allocate nothing, and touch no element outside those.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "base/integers.h"
#include "graph/primitives.h"

namespace taper::cpu {

struct SimdFacts {
  int64_t target;         ///< Highway's constant for it.
  int64_t lanes;          ///< Floats in a vector.
  int64_t panel_vectors;  ///< The widest panel that a `Microkernel` takes.
  int64_t block_vectors;  ///< The width of a pixel for `filter_channel_block`.
  bool widens_float16;    ///< Quickly, in vectors.
};

SimdFacts simd_facts();

// Elementwise. `out` may be an operand. Bools are the floats 0 and 1.

void unary_floats(prim::Unary::Kind kind, const float* x, std::span<float> out);
void unary_doubles(prim::Unary::Kind kind, const double* x, std::span<double> out);
void binary_floats(prim::Binary::Kind kind, const float* a, const float* b, std::span<float> out);
void clamp_floats(const float* x, float low, float high, std::span<float> out);
void select_floats(const float* condition, const float* a, const float* b, std::span<float> out);

/// The functions that an epilogue can apply.
inline constexpr std::array kActivations = {
    prim::Unary::Tanh,     prim::Unary::Sigmoid,     prim::Unary::Silu,     prim::Unary::Gelu,
    prim::Unary::GeluTanh, prim::Unary::HardSigmoid, prim::Unary::HardSwish};

/// What a kernel does to its sums on their way to memory: a clamp or an activation, with a residual
/// added before or after it.
struct Epilogue {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::optional<prim::Unary::Kind> activation = {};
  bool residual_comes_last = false;
  /// Whether that last one is multiplied and not added, as the gate of a gated linear unit is.
  bool residual_is_factor = false;
  /// Whether the activation may be only as accurate as float16.
  bool is_approximate = false;
};

// Tiles: the unit of work of GEMMs, convolutions and pools.

/// The microkernel's MR. With 4 vectors of columns this fills 24 of 32 registers, and with 2 it
/// fills 12 of 16. WebAssembly engines leave only 15 on x86, where a product that is not fused with
/// its sum needs one too.
#ifdef __wasm__
inline constexpr int64_t kTileRows = 5;
#else
inline constexpr int64_t kTileRows = 6;
#endif

/// A range of K, from `k` to `k + length`, that reads adjacent inputs, from `offset` past the
/// row's.
struct Run {
  int32_t offset;
  int32_t k;
  int32_t length;
};

/// Output rows (pixels, tokens) that sum the same runs. Taps in the padding have no run.
struct Tile {
  std::array<int32_t, kTileRows> input;
  std::array<int32_t, kTileRows> output;
  int32_t rows;
  int32_t first_run;
  int32_t end_run;
  float scale;         ///< For a mean: 1 over the number of its elements.
  int32_t region;      ///< Equal for tiles that sum the same runs.
  bool has_unit_runs;  ///< Whether each run has length 1.
};

/// Windows over NHWC images, each channel on its own. Every run is one tap.
struct WindowOp {
  enum Kind : uint8_t { Depthwise, Max, Mean } kind;
  std::span<const Tile> tiles;
  const Run* runs;
  int64_t channels;
  const float* input;
  float* output;
  // For `Depthwise`.
  const float* weights;  ///< A row of whole vectors for each tap.
  const float* bias;
  const Epilogue* epilogue;
  const float* residual;
};

void run_windows(const WindowOp& op);

// Winograd F(4x4, 3x3): a 6x6 patch gives 4x4 outputs with 36 multiplications instead of 144.

inline constexpr int64_t kPatchOutputs = 4;
inline constexpr int64_t kPatchInputs = 6;
inline constexpr int64_t kPatchPoints = kPatchInputs * kPatchInputs;

/// `taps` holds 9 planes of `count` floats, a multiple of the vector length. Point p of the result
/// starts at `points + p * point_stride`, as it does in the two transforms below.
void winograd_weights(const float* taps, int64_t count, float* points, int64_t point_stride);

struct PatchInput {
  std::array<const float*, kPatchPoints> pixels;  ///< Those in the padding point at zeros.
  int64_t channels;
  int64_t rows;  ///< Of its outputs. Fewer than 4 at the image's edges.
  int64_t columns;
};

/// Winograd gives every output of a patch its own rounding error, in proportion to the whole patch.
enum class PatchKind : uint8_t {
  /// Its windows are finite, not empty and of similar energy, so that error suits each of them.
  Even,
  /// Its pixels are all the same, and so must its outputs be, or a norm would magnify the errors.
  Flat,
  Uneven,  ///< It must be convolved directly.
};

/// Each channel's energy counts with its entry of `gains`.
PatchKind classify_patch(const PatchInput& patch, const float* gains);

/// Writes whole vectors.
void winograd_input(const PatchInput& patch, float* points, int64_t point_stride);

struct PatchOutput {
  const float* points;
  int64_t point_stride;
  int64_t channels;
  int64_t rows;  ///< Fewer than 4 at the image's edges.
  int64_t columns;
  int64_t row_stride;
  int64_t pixel_stride;
  float* output;
  const float* bias;
  const Epilogue* epilogue;
  const float* residual;
  bool is_flat;         ///< Then the first output stands for all.
  const float* slopes;  ///< Of a leaky ReLU before the epilogue, for each channel. It may be null.
};

void winograd_output(const PatchOutput& patch);
/// Applies only the leaky ReLU, to pixels that were convolved directly.
void leak_patch(const PatchOutput& patch);

// Rows

void softmax_row(prim::Softmax::Kind kind, const float* x, std::span<float> out);
/// The softmax of each of `columns` columns, down `length` rows that lie `stride` apart.
void softmax_columns(prim::Softmax::Kind kind, const float* x, int64_t length, int64_t stride,
                     int64_t columns, float* out);
void norm_row(bool centered, float epsilon, const float* x, const float* scale, const float* shift,
              std::span<float> out);

/// Matrices of one shape. With x = (a, b), the results are (a cos - b sin, b cos + a sin), each
/// from tables of its own.
struct RotatedRows {
  struct Matrix {
    float* data;
    int64_t stride;  ///< Between rows.
    int64_t step;    ///< Within a row.
  };

  int64_t count;
  int64_t length;
  std::array<Matrix, 2> x;
  std::array<Matrix, 2> cos;
  std::array<Matrix, 2> sin;
  std::array<Matrix, 2> out;
};

void rotate_rows(const RotatedRows& rows);

// Reductions give doubles, so that long sums stay precise and the mean of equal elements is exact.
// `Mean` is a sum here.

/// Combines `count` rows that lie `stride` apart. Writes `columns` results, up to a whole vector,
/// or combines the rows with them if it `accumulates`.
void reduce_rows(prim::Reduce::Kind kind, const float* x, int64_t count, int64_t stride,
                 int64_t columns, double* results, bool accumulates);
double reduce_floats(prim::Reduce::Kind kind, std::span<const float> x);
void scale_to_floats(const double* x, double scale, std::span<float> out);

/// The search of `ArgReduce` in each column of some rows.
struct ExtremeSearch {
  bool largest;
  const float* x;
  Interval rows;  ///< Their numbers. The first is at `x`.
  int64_t stride;
  int64_t columns;
  // Up to a whole vector.
  float* best;
  int32_t* positions;
  bool accumulates;
};

void find_extremes(const ExtremeSearch& search);

/// How many leading elements neither lie beyond `bound`, which is above it if `largest`, nor are
/// NaN.
int64_t count_within(std::span<const float> x, float bound, bool largest);

}  // namespace taper::cpu
