// Factorizations and solves of small dense matrices. They compute in doubles, a matrix at a time.
#pragma once

#include <array>
#include <cstdint>

#include "base/integers.h"
#include "graph/primitives.h"

namespace taper::cpu {

/// [batch, rows, columns], with any strides.
struct Matrices {
  const void* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  std::array<int64_t, 3> strides = {};
};

/// Some matrices of a batch. The operands are those of the primitive.
struct MatrixTask {
  DType dtype;
  std::array<Matrices, 3> operands;
  Interval items;
  void* output;
  int64_t result_size;  ///< The elements that each matrix gives.
  double* scratch;      ///< Room for `scratch_size`, aligned to a cache line.

  /// Rows are padded to whole vectors of up to this many doubles.
  static constexpr int64_t kPadding = 8;

  /// `gram_side` is that of the symmetric matrix that is diagonalized, if any.
  double scratch_size(int64_t gram_side) const {
    const auto padded = [](int64_t size) { return static_cast<double>(size + kPadding); };
    const double matrix = padded(operands[0].rows) * padded(operands[0].columns);
    const double spectrum =
        gram_side > 0 ? (2 * matrix) + (3 * padded(gram_side) * padded(gram_side)) : 0;
    return (3 * matrix) + spectrum + (2 * static_cast<double>(result_size));
  }
};

void factorize_matrices(prim::Factorize::Kind kind, const MatrixTask& task);
void apply_matrix_factors(prim::ApplyFactors::Kind kind, const MatrixTask& task);

}  // namespace taper::cpu
