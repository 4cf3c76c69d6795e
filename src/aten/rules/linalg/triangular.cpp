// Triangular systems, and the Cholesky factorization that leads to them.
#include "aten/rules/linalg/triangular.h"

#include "aten/rules/linalg/families.h"
#include "aten/rules/linalg/stacks.h"
#include "base/check.h"

namespace taper::aten::linalg {
namespace {

/// The lower factor, from the lower triangle. Where it fails, the diagonal is 0 or NaN.
Value cholesky_factor(Value a) {
  const Batch batch({a});
  const auto eliminate = [](const Step& step, const Values& now) -> Values {
    const Value rest = now[0];
    const Value column = step.column(rest);
    const Value root = sqrt(step.row(column));
    const Value below = select(step.is_after(rest, kRows), column / root, 0);
    return {select(step.is_at(rest, kColumns), select(step.is_at(rest, kRows), root, below),
                   rest - (below * transpose(below, kRows, kColumns)))};
  };
  const Value last = for_each_step(a.size(-1), Direction::Forward, {batch.pack(a)}, eliminate)[0];
  return Batch::factors(prim::Factorize::Cholesky, a, {lower_triangle(batch.unpack(last))})[0];
}

Values cholesky_with_info(Value a, bool upper, bool check_errors) {
  require_square(a);
  const Value lower = cholesky_factor(upper ? transposed(a) : a);
  const Value info = first_flagged(~(diagonal_of(lower) > 0));
  if (check_errors) check_positive_definite(info);
  return {upper ? transposed(lower) : lower, info};
}

Value cholesky_solve(Value b, Value factor, bool upper) {
  const Value lower = upper ? transposed(factor) : factor;
  return solve_triangular(transposed(lower), solve_triangular(lower, b, {}), {.upper = true});
}

Value cholesky_inverse(Value factor, bool upper) {
  require_square(factor);
  check_invertible(first_flagged(equal(diagonal_of(factor), 0)));
  return mirror_lower(cholesky_solve(identity_like(factor), factor, upper));
}

}  // namespace

Value solve_triangular(Value a, Value b, Triangle triangle) {
  require_square(a);
  const Batch batch({a, b});
  require(!never_equal(a.size(-1), b.size(-2)), "{} does not suit a right-hand side of {}",
          to_string(a.node().type), to_string(b.node().type));
  const Value coefficients = batch.pack(a);
  const auto substitute = [&](const Step& step, const Values& now) -> Values {
    const Value x = now[0];
    const Value column = step.column(coefficients);
    const Value solved = triangle.has_unit_diagonal ? step.row(x) : step.row(x) / step.row(column);
    const Value is_open = triangle.upper ? step.is_before(x, kRows) : step.is_after(x, kRows);
    return {select(is_open, x - (column * solved), select(step.is_at(x, kRows), solved, x))};
  };
  const Direction direction = triangle.upper ? Direction::Backward : Direction::Forward;
  const Value x = for_each_step(a.size(-1), direction, {batch.pack(b)}, substitute)[0];
  using enum prim::ApplyFactors::Kind;
  const auto kinds = triangle.upper ? std::array{Upper, UnitUpper} : std::array{Lower, UnitLower};
  return batch.applied(kinds[triangle.has_unit_diagonal ? 1 : 0], {a, b}, batch.unpack(x));
}

void add_triangular_rules(Rules& rules) {
  rules.add("linalg_solve_triangular", [](Value a, Value b, bool upper, bool left, bool unit) {
    const Triangle triangle{.upper = upper == left, .has_unit_diagonal = unit};
    return left ? solve_triangular(a, b, triangle)
                : transposed(solve_triangular(transposed(a), transposed(b), triangle));
  });
  rules.add("triangular_solve", [](Value b, Value a, bool upper, bool transposes, bool unit) {
    const Value x = solve_triangular(transposes ? transposed(a) : a, b,
                                     {.upper = upper != transposes, .has_unit_diagonal = unit});
    return Values{x, expand(a, tensor::resized(x, -1, a.size(-1)))};
  });

  rules.add("linalg_cholesky_ex", cholesky_with_info);
  rules.add("linalg_cholesky",
            [](Value a, bool upper) { return cholesky_with_info(a, upper, true)[0]; });
  rules.add("cholesky_solve _cholesky_solve_helper", cholesky_solve);
  rules.add("cholesky_inverse", cholesky_inverse);
}

}  // namespace taper::aten::linalg
