// Singular values, the eigenvalues of symmetric matrices, and what follows from them.
#include "aten/rules/linalg/spectra.h"

#include <numbers>

#include "aten/rules/linalg/families.h"
#include "aten/rules/linalg/jacobi.h"
#include "aten/rules/linalg/qr.h"
#include "base/check.h"

namespace taper::aten::linalg {
namespace {

using MaybeOperand = std::optional<Operand>;
using MaybeDriver = std::optional<std::string>;

Value largest_along(Value x, const Dims& axes) {
  return tensor::extreme_or(0, prim::Reduce::Max, abs(x), axes, true);
}

/// A normal power of two near x, which scales without rounding.
Value power_of_two_near(Value x) {
  const double most = x.dtype() == DType::Float64 ? 1022 : 126;
  return tensor::pow(2, clamp(floor(log(x) / std::numbers::ln2), -most, most));
}

/// What each matrix of the stack is divided by, so that its squares neither overflow nor vanish.
Value unit_of(Value stack) {
  const Value largest = largest_along(stack, {kRows, kColumns});
  check(largest < kInfinity, "a matrix to decompose has an infinite or NaN element");
  return power_of_two_near(largest);
}

Value row_lengths(Value stack) {
  const Value largest = largest_along(stack, {kColumns});
  const Value scaled = stack / select(largest > 0, largest, 1);
  return largest * sqrt(sum(scaled * scaled, {kColumns}));
}

Value sorting_order(Value column, bool descending) {
  return cast(argsort(column, kRows, descending), column.dtype());
}

/// A column of 1 and -1 that gives each row the sign that `prim::Factorize` promises.
Value signs_of(Value vectors) {
  const Value lean =
      sum(vectors / (numbers_along(vectors, kColumns) + prim::Factorize::kSignOffset), {kColumns});
  return select(lean < 0, scalar(lean, -1), scalar(lean, 1));
}

/// The kernels compute in doubles, and for doubles they are less accurate than Jacobi's method.
Values marked(prim::Factorize::Kind kind, Value a, const Values& factors) {
  return a.dtype() == DType::Float32 ? Batch::factors(kind, a, factors) : factors;
}

/// U, S and V'.
Values svd(Value a, bool full_matrices, bool wants_vectors) {
  require_matrices(a);
  // Any shape works, but the fewer columns, the fewer pairs to rotate.
  if (a.size(-2).bounds().max < a.size(-1).bounds().max) {
    const Values flipped = svd(transposed(a), full_matrices, wants_vectors);
    return wants_vectors ? Values{transposed(flipped[2]), flipped[1], transposed(flipped[0])}
                         : flipped;
  }
  const Size count = min(a.size(-2), a.size(-1));
  const Batch batch({transposed(a)});
  const Value stack = batch.pack(transposed(a));
  const Value unit = unit_of(stack);
  const auto [rows, rotation] = orthogonalize_rows(stack / unit, wants_vectors);
  const Value lengths = row_lengths(rows);
  const Value order = sorting_order(lengths, true);
  const Value leading = slice(order, kRows, 0, count);
  const Value values = batch.unpack_vectors(rows_at(lengths, leading) * unit);
  if (!rotation)
    return {nothing_like(a), marked(prim::Factorize::SingularValues, a, {values})[0],
            nothing_like(a)};
  const Value signs = signs_of(*rotation);

  // The rows are those of S U'. Dividing by S would leave the vectors of vanishing values
  // undefined, so U is the Q of their QR factorization, whose R is S but for signs.
  const Reflections q = factor_qr(transposed(batch.unpack(rows_at(rows * signs, leading))));
  const Value u = q.columns(full_matrices ? a.size(-2) : count);
  const Value diagonal = pad(diagonal_of(q.packed), -1, 0, u.size(-1) - count);
  const Values factors =
      marked(full_matrices ? prim::Factorize::FullSvd : prim::Factorize::Svd, a,
             {values, select(unsqueeze(diagonal, -2) < 0, -u, u),
              batch.unpack(rows_at(*rotation * signs, full_matrices ? order : leading))});
  return {factors[1], factors[0], factors[2]};
}

/// `torch.svd` gives V, and zeros in place of vectors that are not wanted.
Values legacy_svd(Value a, bool is_reduced, bool wants_vectors) {
  const Values factors = svd(a, !is_reduced, wants_vectors);
  if (wants_vectors) return {factors[0], factors[1], transposed(factors[2])};
  return {full(a, tensor::resized(a, -1, a.size(-2)), 0), factors[1],
          full(a, tensor::resized(a, -2, a.size(-1)), 0)};
}

/// The eigenvalues in ascending order, and the eigenvectors as columns.
Values eigh(Value a, const std::string& triangle, bool wants_vectors) {
  require_square(a);
  const bool upper = triangle == "U" || triangle == "u";
  require(upper || triangle == "L" || triangle == "l", "its UPLO is '{}', and not 'L' or 'U'",
          triangle);
  const Batch batch({a});
  if (upper) a = transposed(a);
  const Value stack = batch.pack(mirror_lower(a));
  const Value unit = unit_of(stack);
  const auto [values, rotation] = diagonalize(stack / unit, wants_vectors);
  const Value order = sorting_order(values, false);
  Values factors = {batch.unpack_vectors(rows_at(values, order) * unit)};
  if (rotation) factors.push_back(batch.unpack(rows_at(*rotation * signs_of(*rotation), order)));
  factors = marked(rotation ? prim::Factorize::Eigh : prim::Factorize::Eigenvalues, a, factors);
  return {factors[0], rotation ? transposed(factors[1]) : nothing_like(a)};
}

/// left diag(values) right.
Value recombined(Value left, Value values, Value right) {
  return matmul(left * unsqueeze(values, -2), right);
}

/// Which singular values of a count as more than 0, by PyTorch's tolerances.
Value is_significant(Value a, Value values, const MaybeOperand& atol, const MaybeOperand& rtol) {
  const auto per_matrix = [&](const Operand& given) { return unsqueeze(given.as(a.dtype()), -1); };
  const Value absolute = atol ? per_matrix(*atol) : scalar(a, 0);
  const Value usual = size_like(a, max(a.size(-2), a.size(-1))) * epsilon_of(a);
  const Value relative = rtol ? per_matrix(*rtol) : select(absolute > 0, 0, usual);
  return maximum(absolute, relative * largest_along(values, {-1})) < values;
}

Value pseudoinverse(Value a, const MaybeOperand& atol, const MaybeOperand& rtol, bool hermitian) {
  const Values factors = svd(hermitian ? mirror_lower(a) : a, false, true);
  const Value inverted = select(is_significant(a, factors[1], atol, rtol), 1 / factors[1], 0);
  return recombined(transposed(factors[2]), inverted, transposed(factors[0]));
}

Value matrix_rank(Value a, const MaybeOperand& atol, const MaybeOperand& rtol, bool hermitian) {
  const Value values = singular_values(hermitian ? mirror_lower(a) : a);
  return tensor::total(tensor::to_int64(is_significant(a, values, atol, rtol)), {-1});
}

Values polar_factors(Value a) {
  const Values factors = svd(a, false, true);
  return {matmul(factors[0], factors[2]),
          mirror_lower(recombined(transposed(factors[2]), factors[1], factors[2]))};
}

Value symmetric_root(Value a) {
  const Values pairs = eigh(a, "L", true);
  const Value roots = sqrt(clamp(pairs[0], 0, kInfinity));
  return mirror_lower(recombined(pairs[1], roots, transposed(pairs[1])));
}

}  // namespace

Value singular_values(Value a) { return svd(a, false, false)[1]; }

void add_spectrum_rules(Rules& rules) {
  rules.add("_linalg_svd",
            [](Value a, bool full_matrices, bool wants_vectors, const MaybeDriver& /*driver*/) {
              return svd(a, full_matrices, wants_vectors);
            });
  rules.add("linalg_svd", [](Value a, bool full_matrices, const MaybeDriver& /*driver*/) {
    return svd(a, full_matrices, true);
  });
  rules.add("linalg_svdvals",
            [](Value a, const MaybeDriver& /*driver*/) { return singular_values(a); });
  rules.add("svd", legacy_svd);
  rules.add("linalg_polar", polar_factors);

  rules.add("_linalg_eigh", eigh);
  rules.add("linalg_eigh",
            [](Value a, const std::string& triangle) { return eigh(a, triangle, true); });
  rules.add("linalg_eigvalsh",
            [](Value a, const std::string& triangle) { return eigh(a, triangle, false)[0]; });
  rules.add("linalg_matrix_sqrth", symmetric_root);

  rules.add("linalg_pinv.atol_rtol_tensor linalg_pinv.atol_rtol_float", pseudoinverse);
  rules.add("linalg_pinv linalg_pinv.rcond_tensor", [](Value a, Operand rtol, bool hermitian) {
    return pseudoinverse(a, {}, rtol, hermitian);
  });
  rules.add("pinverse", [](Value a, Operand rtol) { return pseudoinverse(a, {}, rtol, false); });
  rules.add("linalg_matrix_rank.atol_rtol_tensor linalg_matrix_rank.atol_rtol_float", matrix_rank);
  rules.add("linalg_matrix_rank linalg_matrix_rank.tol_tensor",
            [](Value a, Operand atol, bool hermitian) {
              return matrix_rank(a, atol, Operand(scalar(a, 0)), hermitian);
            });
}

}  // namespace taper::aten::linalg
