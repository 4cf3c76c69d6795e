// Gaussian elimination with partial pivoting: LU factors, solves, inverses and determinants.
#include "aten/rules/linalg/lu.h"

#include "aten/rules/linalg/families.h"
#include "aten/rules/linalg/stacks.h"
#include "aten/rules/linalg/triangular.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten::linalg {
namespace {

/// As LAPACK's `getrf` leaves them.
struct LuFactors {
  /// U, and below it L without its unit diagonal.
  Value packed;
  /// The row that step k swapped with row k, as a float that counts from 0.
  Value swaps;

  Value pivots() const { return cast(swaps + 1, DType::Int32); }
  Value info() const { return first_flagged(equal(diagonal_of(packed), 0)); }
};

LuFactors from_pivots(Value packed, Value pivots) {
  require_matrices(packed);
  const Value swaps = cast(pivots, packed.dtype()) - 1;
  check((swaps > -1) & (swaps < size_like(swaps, packed.size(-2))),
        "a pivot is not between 1 and the number of rows");
  return {.packed = packed, .swaps = swaps};
}

LuFactors factor_lu(Value a, bool pivots = true) {
  const Batch batch({a});
  const auto eliminate = [&](const Step& step, const Values& now) -> Values {
    const Value rest = now[0];
    const Value candidates = step.column(rest);
    const Value is_allowed = pivots ? ~step.is_before(rest, kRows) : step.is_at(rest, kRows);
    const Value best = cast(rest.builder().add(prim::ArgReduce{.largest = true, .axis = kRows},
                                               {select(is_allowed, abs(candidates), -1)}),
                            a.dtype());
    const Value is_best = equal(numbers_along(rest, kRows), best);
    const Value pivot_row = rows_at(rest, best);
    const Value pivot = step.column(pivot_row);

    // Below a pivot of 0 there are only zeros, which stay.
    const Value is_below = step.is_after(rest, kRows);
    const Value ratios =
        select(is_best, step.row(candidates), candidates) / select(equal(pivot, 0), 1, pivot);
    const Value reduced =
        select(is_best, step.row(rest), rest) -
        (select(is_below, ratios, 0) * select(step.is_after(rest, kColumns), pivot_row, 0));
    return {
        select(step.is_at(rest, kRows), pivot_row,
               select(step.is_at(rest, kColumns), select(is_below, ratios, candidates), reduced)),
        select(step.is_at(now[1], kRows), best, now[1])};
  };
  const Size steps = min(a.size(-2), a.size(-1));
  const Value stack = batch.pack(a);
  const Values last =
      for_each_step(steps, Direction::Forward, {stack, zero_column(stack, steps)}, eliminate);
  Values factors = {batch.unpack(last[0]), batch.unpack_vectors(last[1])};
  if (pivots) factors = Batch::factors(prim::Factorize::Lu, a, factors);
  return {.packed = factors[0], .swaps = factors[1]};
}

/// b with the swaps made among its rows: P' b going forward, and P b going backward.
Value swap_rows(const LuFactors& lu, Value b, Direction direction) {
  const Batch batch({lu.packed, b});
  const Value swaps = batch.pack_vectors(lu.swaps);
  const Value stack = batch.pack(b);
  const auto swap = [&](const Step& step, const Values& now) -> Values {
    const Value order = now[0];
    const Value other = step.row(swaps);
    return {select(step.is_at(order, kRows), rows_at(order, other),
                   select(equal(numbers_along(order, kRows), other), step.row(order), order))};
  };
  const Value unmoved = expand(numbers_along(stack, kRows), tensor::resized(stack, kColumns, 1));
  return batch.unpack(
      rows_at(stack, for_each_step(lu.swaps.size(-1), direction, {unmoved}, swap)[0]));
}

/// Solves A x = b if `left`, and else x A = b. With `adjoint`, A' takes the place of A.
Value solve_lu(const LuFactors& lu, Value b, bool left = true, bool adjoint = false) {
  if (!left) return transposed(solve_lu(lu, transposed(b), true, !adjoint));
  if (!adjoint) {
    const Value y = solve_triangular(lu.packed, swap_rows(lu, b, Direction::Forward),
                                     {.has_unit_diagonal = true});
    return Batch({lu.packed, b})
        .applied(prim::ApplyFactors::Lu, {lu.packed, b, unsqueeze(lu.swaps, -2)},
                 solve_triangular(lu.packed, y, {.upper = true}));
  }
  const Value flipped = transposed(lu.packed);
  const Value x = solve_triangular(flipped, solve_triangular(flipped, b, {}),
                                   {.upper = true, .has_unit_diagonal = true});
  return swap_rows(lu, x, Direction::Backward);
}

/// P, L and U.
Values unpack_lu(const LuFactors& lu) {
  const Value a = lu.packed;
  const Size steps = min(a.size(-2), a.size(-1));
  const Value square = full(a, tensor::resized(a, -1, a.size(-2)), 0);
  const Value left = slice(a, -1, 0, steps);
  return {swap_rows(lu, identity_like(square), Direction::Backward),
          select(numbers_along(left, -1) < numbers_along(left, -2), left, identity_like(left)),
          upper_triangle(slice(a, -2, 0, steps))};
}

Values lu_with_info(Value a, bool pivots, bool check_errors) {
  const LuFactors lu = factor_lu(a, pivots);
  if (check_errors) check_invertible(lu.info());
  return {lu.packed, lu.pivots(), lu.info()};
}

/// The solution, and then the factors, the pivots and the `info` of a.
Values solve_with_factors(Value a, Value b, bool left, bool check_errors) {
  require_square(a);
  const LuFactors lu = factor_lu(a);
  if (check_errors) check_invertible(lu.info());
  const bool has_vectors =
      b.rank() == 1 || b.shape() == Shape(a.shape().begin(), a.shape().end() - 1);
  const Value x = solve_lu(lu, has_vectors ? unsqueeze(b, -1) : b, left);
  return {has_vectors ? squeeze(x, {-1}) : x, lu.packed, lu.pivots(), lu.info()};
}

Value solve_system(Value a, Value b, bool left) { return solve_with_factors(a, b, left, true)[0]; }

/// The numbers whose product is the determinant: the diagonal of U, negated at each swap.
Value determinant_terms(const LuFactors& lu) {
  require_square(lu.packed);
  const Value diagonal = diagonal_of(lu.packed);
  return select(equal(lu.swaps, numbers_along(lu.swaps, -1)), diagonal, -diagonal);
}

Value product_of(Value terms) {
  return tensor::reduce_dims(prim::Reduce::Product, terms, {-1}, false);
}

Values determinant_with_factors(Value a) {
  const LuFactors lu = factor_lu(a);
  return {product_of(determinant_terms(lu)), lu.packed, lu.pivots()};
}

/// The determinant's sign and the logarithm of its magnitude, then the factors and the pivots.
Values log_determinant_with_factors(Value a) {
  const LuFactors lu = factor_lu(a);
  const Value terms = determinant_terms(lu);
  return {product_of(cast(terms > 0, a.dtype()) - cast(terms < 0, a.dtype())),
          tensor::total(log(abs(terms)), {-1}), lu.packed, lu.pivots()};
}

/// The square matrix whose rows are the first `axes` axes of a.
Value as_square(Value a, int64_t axes) {
  require(axes >= 0 && axes <= a.rank(), "{} does not have {} leading dimensions",
          to_string(a.node().type), axes);
  const auto middle = a.shape().begin() + axes;
  return reshape(
      a, {element_count({a.shape().begin(), middle}), element_count({middle, a.shape().end()})});
}

Value tensor_inverse(Value a, int64_t axes) {
  const Value flat = inverse(as_square(a, axes));
  Shape shape = a.shape();
  std::ranges::rotate(shape, shape.begin() + axes);
  return reshape(flat, shape);
}

Value tensor_solve(Value a, Value b, const tensor::MaybeDims& moved_last) {
  Dims order = identity_order(a.rank());
  for (const int64_t dim : moved_last.value_or(Dims{})) {
    std::erase(order, wrap_axis(dim, a.rank()));
    order.push_back(wrap_axis(dim, a.rank()));
  }
  a = permute(a, order);
  const Value x = solve_system(as_square(a, b.rank()), tensor::ravel(b), true);
  return reshape(x, {a.shape().begin() + b.rank(), a.shape().end()});
}

}  // namespace

Values inverse_with_info(Value a, bool check_errors) {
  require_square(a);
  const Values all = solve_with_factors(a, identity_like(a), true, check_errors);
  return {all.front(), all.back()};
}

void add_lu_rules(Rules& rules) {
  rules.add("linalg_lu_factor_ex _lu_with_info", lu_with_info);
  rules.add("linalg_lu_factor", [](Value a, bool pivots) {
    const Values all = lu_with_info(a, pivots, true);
    return Values{all[0], all[1]};
  });
  rules.add("linalg_lu", [](Value a, bool pivots) {
    Values factors = unpack_lu(factor_lu(a, pivots));
    if (!pivots) factors[0] = nothing_like(a);
    return factors;
  });
  rules.add("lu_unpack", [](Value packed, Value pivots, bool wants_data, bool wants_pivots) {
    // Pivots that are not wanted may be anything.
    const Value valid = wants_pivots ? pivots : full(pivots, diagonal_of(packed).shape(), 1);
    Values factors = unpack_lu(from_pivots(packed, valid));
    if (!wants_pivots) factors[0] = nothing_like(packed);
    if (!wants_data) factors[1] = factors[2] = nothing_like(packed);
    return factors;
  });
  rules.add("linalg_lu_solve", [](Value packed, Value pivots, Value b, bool left, bool adjoint) {
    return solve_lu(from_pivots(packed, pivots), b, left, adjoint);
  });
  rules.add("lu_solve", [](Value b, Value packed, Value pivots) {
    return solve_lu(from_pivots(packed, pivots), b);
  });

  rules.add("_linalg_solve_ex", solve_with_factors);
  rules.add("linalg_solve", solve_system);
  rules.add("linalg_solve_ex", [](Value a, Value b, bool left, bool check_errors) {
    const Values all = solve_with_factors(a, b, left, check_errors);
    return Values{all.front(), all.back()};
  });
  rules.add("linalg_tensorsolve", tensor_solve);
  rules.add("linalg_inv_ex", inverse_with_info);
  rules.add("linalg_inv inverse", inverse);
  rules.add("linalg_tensorinv", tensor_inverse);

  rules.add("_linalg_det", determinant_with_factors);
  rules.add("linalg_det det", [](Value a) { return determinant_with_factors(a)[0]; });
  rules.add("_linalg_slogdet", log_determinant_with_factors);
  rules.add("linalg_slogdet slogdet", [](Value a) {
    const Values all = log_determinant_with_factors(a);
    return Values{all[0], all[1]};
  });
  rules.add("logdet", [](Value a) {
    const Values all = log_determinant_with_factors(a);
    return select(all[0] < 0, tensor::kNaN, all[1]);
  });
}

}  // namespace taper::aten::linalg
