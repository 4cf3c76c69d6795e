// Notation for batches of matrices, [..., rows, columns].
#pragma once

#include <string>

#include "aten/rules/tensor/axes.h"

namespace taper::aten::linalg {

using tensor::select;

inline Value transposed(Value a) { return transpose(a, -2, -1); }
/// The position of each element along an axis, in the dtype of x and shaped to broadcast against
/// it. Engines compare and select floats fastest.
inline Value numbers_along(Value x, int64_t axis) {
  return cast(tensor::positions_along(x, axis), x.dtype());
}

/// Throws unless it is a batch of float32 or float64 matrices.
void require_matrices(Value a);
/// The same, for square ones.
void require_square(Value a);
double epsilon_of(Value a);

/// Ones on the diagonal and zeros elsewhere, in the type of `like`.
Value identity_like(Value like);
Value diagonal_of(Value a);
/// These two keep the diagonal.
Value lower_triangle(Value a);
Value upper_triangle(Value a);
/// The symmetric matrix that has the lower triangle of a.
Value mirror_lower(Value a);
/// Zeros of the type of `like` with no elements, for a result that was not asked for.
inline Value nothing_like(Value like) { return full(like, {0}, 0); }

/// LAPACK's `info`, as int32: the position from 1 of the first flag on the last axis, or else 0.
Value first_flagged(Value flags);
void check_invertible(Value info);
void check_positive_definite(Value info);

}  // namespace taper::aten::linalg
