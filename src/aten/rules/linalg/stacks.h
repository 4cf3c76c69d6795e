// The form in which the factorizations work on all the matrices of a batch at once.
//
// A stack is [batch, rows, columns, 1], or [1, rows, columns, batch] for many small matrices, so
// that vectors run across them. Each step of an algorithm updates the whole stack under masks. Its
// shapes thus never change, and the steps can be a loop, whatever the size of the matrices.
#pragma once

#include <functional>

#include "aten/rules/linalg/matrices.h"

namespace taper::aten::linalg {

inline constexpr int64_t kRows = 1;
inline constexpr int64_t kColumns = 2;

/// The leading axes that some matrices broadcast to.
class Batch {
 public:
  explicit Batch(const Values& matrices);

  Value pack(Value matrices) const;
  Value unpack(Value stack) const;
  /// A vector is a stack of one column.
  Value pack_vectors(Value vectors) const { return pack(unsqueeze(vectors, -1)); }
  Value unpack_vectors(Value stack) const { return squeeze(unpack(stack), {-1}); }

  /// The definitions of the factors of a, marked so that the CPU engine can use its kernel.
  static Values factors(prim::Factorize::Kind kind, Value a, Values definitions);
  /// The same for a solve or a product, whose operands broadcast to this batch.
  Value applied(prim::ApplyFactors::Kind kind, Values operands, Value definition) const;

 private:
  /// As [batch, rows, columns].
  Value flattened(Value matrices) const;
  Shape with_matrix(const Size& rows, const Size& columns) const;

  Shape shape_;
  bool is_innermost_ = false;
};

/// Zeros, as one column of this length for each matrix of the stack.
Value zero_column(Value stack, const Size& length);
/// The rows that `numbers`, a column of floats, picks from each matrix.
Value rows_at(Value stack, Value numbers);

/// One step of an algorithm, with the row and the column that have its number.
struct Step {
  Value index;  ///< A rank-0 int64.

  Value row(Value stack) const { return line(stack, kRows); }
  Value column(Value stack) const { return line(stack, kColumns); }
  Value number(Value like) const { return cast(index, like.dtype()); }
  // Masks that broadcast against the stack.
  Value is_at(Value stack, int64_t axis) const;
  Value is_before(Value stack, int64_t axis) const;
  Value is_after(Value stack, int64_t axis) const;

 private:
  Value line(Value stack, int64_t axis) const;
};

enum class Direction : uint8_t { Forward, Backward };

/// Passes the state through steps 0 to `count` - 1. A few are unrolled, and more are a loop.
Values for_each_step(const Size& count, Direction direction, Values state,
                     const std::function<Values(const Step&, const Values&)>& update);

}  // namespace taper::aten::linalg
