#include "aten/rules/linalg/matrices.h"

#include <cfloat>

#include "base/check.h"

namespace taper::aten::linalg {
namespace {

Value is_in_lower_triangle(Value a) { return numbers_along(a, -1) <= numbers_along(a, -2); }

}  // namespace

void require_matrices(Value a) {
  require(a.rank() >= 2 && (a.dtype() == DType::Float32 || a.dtype() == DType::Float64),
          "it takes matrices of float32 or float64, not {}", to_string(a.node().type));
}

void require_square(Value a) {
  require_matrices(a);
  require(!never_equal(a.size(-2), a.size(-1)), "it takes square matrices, not {}",
          to_string(a.node().type));
}

double epsilon_of(Value a) { return a.dtype() == DType::Float64 ? DBL_EPSILON : FLT_EPSILON; }

Value identity_like(Value like) {
  const Value is_diagonal =
      equal(tensor::positions_along(like, -2), tensor::positions_along(like, -1));
  return expand(cast(is_diagonal, like.dtype()), like.shape());
}

Value diagonal_of(Value a) {
  const Size length = min(a.size(-2), a.size(-1));
  if (a.size(-1).is_fixed())
    return slice(flatten(a, -2, -1), -1, 0, length, a.size(-1).value() + 1);
  const Value positions = iota(a.builder(), length);
  return gather(a, -2, {positions, positions});
}

Value lower_triangle(Value a) { return select(is_in_lower_triangle(a), a, 0); }

Value upper_triangle(Value a) { return select(numbers_along(a, -1) < numbers_along(a, -2), 0, a); }

Value mirror_lower(Value a) { return select(is_in_lower_triangle(a), a, transposed(a)); }

Value first_flagged(Value flags) {
  const Value numbers = cast(tensor::positions_along(flags, -1), DType::Float32) + 1;
  const Value first = tensor::extreme_or(kInfinity, prim::Reduce::Min,
                                         select(flags, numbers, kInfinity), {-1}, false);
  return cast(select(first < kInfinity, first, 0), DType::Int32);
}

void check_invertible(Value info) { check(equal(info, 0), "a matrix is singular"); }

void check_positive_definite(Value info) {
  check(equal(info, 0), "a matrix is not positive definite");
}

}  // namespace taper::aten::linalg
