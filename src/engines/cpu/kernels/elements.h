// Kernels on elements of any dtype: copies, casts, indices and integer arithmetic.
#pragma once

#include <cstdint>
#include <span>

#include "base/integers.h"
#include "base/strided_copy.h"
#include "graph/primitives.h"

namespace taper::cpu {

/// As `taper::copy_block`.
void copy_block_simd(const BlockCopy& copy);

/// Makes `to[row * to_stride + column]` a copy of `from[column * from_stride + row]`.
inline void transpose_floats(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                             int64_t rows, int64_t columns) {
  copy_block_simd({to, {to_stride, 1}, from, {1, from_stride}, {rows, columns}, sizeof(float)});
}

// As `load_elements` and `store_elements`, on adjacent elements.
void widen_run(DType dtype, const void* from, std::span<float> to);
void widen_run(DType dtype, const void* from, std::span<int64_t> to);
void widen_run(DType dtype, const void* from, std::span<double> to);
void narrow_run(std::span<const float> from, DType dtype, void* to);
void narrow_run(std::span<const int64_t> from, DType dtype, void* to);
void narrow_run(std::span<const double> from, DType dtype, void* to);

// As `apply_unary` and `apply_binary`.
void unary_integers(prim::Unary::Kind kind, DType dtype, const int64_t* x, std::span<int64_t> out);
[[nodiscard]] bool binary_integers(prim::Binary::Kind kind, const int64_t* a, const int64_t* b,
                                   std::span<int64_t> out);
/// Chooses among int64 or doubles.
void select_words(const float* condition, const void* a, const void* b, void* out, int64_t count);

/// As `reduce_rows`, but it writes no more than `columns` results.
void reduce_wide_rows(prim::Reduce::Kind kind, const int64_t* x, int64_t count, int64_t stride,
                      int64_t columns, int64_t* results, bool accumulates);
void reduce_wide_rows(prim::Reduce::Kind kind, const double* x, int64_t count, int64_t stride,
                      int64_t columns, double* results, bool accumulates);

/// Some columns of a product of contiguous matrices, both of int64 or both of doubles.
struct WidePanel {
  static constexpr int64_t kColumns = 16;
  DType wide;
  int64_t rows;
  int64_t k;
  int64_t columns;
  int64_t stride;  ///< Of the rows of b and of the output.
  const void* a;
  const void* b;
  void* packed;  ///< Room for k whole rows.
  DType dtype;   ///< Of the output.
  std::byte* output;
};

void multiply_wide_panel(const WidePanel& panel);

/// Some indices along one axis.
struct IndexRun {
  const int64_t* indices;
  int64_t stride;
  int64_t size;  ///< Of the axis.
  bool wraps;
  bool is_first;  ///< Whether no axis before it is indexed.
};

/// Extends flat positions by one more axis. Returns false if an index is out of range.
[[nodiscard]] bool extend_positions(const IndexRun& run, std::span<int32_t> positions);

/// Copies `count` rows to adjacent ones. After the last position it goes on in the next plane.
struct RowGather {
  const std::byte* plane;
  int64_t plane_bytes;
  int64_t row_bytes;
  std::span<const int32_t> positions;
  int64_t first;
  int64_t count;
  std::byte* to;
};

void gather_rows(const RowGather& rows);

/// One row of a scatter.
struct RowMove {
  int32_t to;
  int32_t from;
  float weight;  ///< For sums of float32.
};

/// Lists the updates in `range` whose targets are `owned`, and returns how many those are.
int64_t select_moves(const int32_t* targets, Interval range, Interval owned, RowMove* moves);

enum class Combine : uint8_t { Replace, Add, Multiply, Min, Max };

/// In order, since rows may repeat.
void scatter_rows(Combine combine, DType dtype, std::span<const RowMove> moves, int64_t row_length,
                  const void* from, void* to);

}  // namespace taper::cpu
