// Kernels that give each output as a weighted sum of a few rows: resizing, sampling and bags.
#pragma once

#include <cstdint>

#include "graph/primitives.h"

namespace taper::cpu {

/// A sparse matrix in compressed rows.
struct Taps {
  const int32_t* starts;  ///< The first tap of each output, and then the end of the last.
  int64_t outputs;
  const int32_t* positions;  ///< A negative one reads zeros.
  const void* weights;       ///< Null for ones. For bytes they are as in `prim::Resample`.
};

/// The product of `taps` and a dense matrix, whose rows are as long as the output's.
struct TapSums {
  Taps taps;
  const void* input;
  int64_t columns;
  void* output;
  prim::EmbeddingBag::Mode mode = prim::EmbeddingBag::Sum;
  bool is_scattered = false;  ///< Whether data chooses the positions, so that prefetching pays.
  bool is_bag = false;        ///< Then a negative position is skipped, whatever its weight.
};

void sum_float_taps(const TapSums& sums);
void sum_byte_taps(const TapSums& sums);

/// Some points of a `GridSample`, in one image.
struct GridPoints {
  prim::GridSample op;
  const float* image;
  int64_t height;
  int64_t width;
  int64_t channels;
  const float* grid;
  int64_t count;
  float* output;
  /// Between the channels of the output, if the image is planar too. Otherwise both are NHWC.
  int64_t plane_stride = 0;
};

void sample_grid(const GridPoints& points);

}  // namespace taper::cpu
