// What the elementwise primitives do to one element, and what engines share beside that.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "graph/primitives.h"

namespace taper {

// Each works on a run of elements, and `out` may be an operand. `T` is float, double or int64_t.
// Integers wrap around, bools are 0 and 1, and comparisons give 0 or 1 as a `T`.

template <typename T>
void apply_unary(prim::Unary::Kind kind, DType dtype, const T* x, std::span<T> out);

/// Returns false if an integer was divided by zero, which leaves that element unspecified.
template <typename T>
[[nodiscard]] bool apply_binary(prim::Binary::Kind kind, const T* a, const T* b, std::span<T> out);

template <typename T>
bool is_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(value);
  return false;
}

/// Whether `candidate` replaces `best` in a search for the first extreme, in which NaN beats all.
template <typename T>
bool beats(T candidate, T best, bool largest) {
  return !is_nan(best) && (is_nan(candidate) || (largest ? candidate > best : candidate < best));
}

template <typename T>
T wrapping_add(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) + b);
  return a + b;
}

template <typename T>
T wrapping_mul(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) * b);
  return a * b;
}

/// Orders the positions of a row, as far as the first `op.count`. `T` is double or int64_t.
template <typename T>
void sort_positions(const prim::Sort& op, const T* row, std::span<int64_t> positions);

/// The position that `index` addresses among `size`. Throws if it is out of range.
int64_t checked_index(int64_t index, int64_t size, bool wraps);

[[noreturn]] void fail_on_index(int64_t index, int64_t size);
[[noreturn]] void fail_on_division_by_zero();

}  // namespace taper
