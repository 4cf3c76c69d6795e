// Norms of vectors, and those of matrices that need no singular values.
#include <cmath>

#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "base/check.h"

namespace taper::aten::tensor {
namespace {

using prim::Reduce;
using std::optional;

Value sum_of_powers(Value x, double order, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  x = cast(x, dtype.value_or(x.dtype()));
  const auto powers = [&] {
    if (order == 1) return abs(x);
    return order == 2 ? x * x : pow(abs(x), order);
  };
  return total(powers(), or_all(x, dims), keepdim);
}

Value vector_norm(Value x, double order, const MaybeDims& dims, bool keepdim, MaybeDType dtype) {
  x = cast(x, dtype.value_or(x.dtype()));
  const Dims axes = or_all(x, dims);
  if (order == 0) return total(cast(to_bool(x), x.dtype()), axes, keepdim);
  if (order == kInfinity) return extreme_or(0, Reduce::Max, abs(x), axes, keepdim);
  if (order == -kInfinity) return extreme_or(kInfinity, Reduce::Min, abs(x), axes, keepdim);
  const Value sums = sum_of_powers(x, order, axes, keepdim, {});
  if (order == 1) return sums;
  return order == 2 ? sqrt(sums) : pow(sums, 1 / order);
}

Value legacy_norm(Value x, optional<double> order, const Dims& dims, bool keepdim,
                  MaybeDType dtype) {
  return vector_norm(x, order.value_or(2), dims, keepdim, dtype);
}

/// The extreme among the sums of the columns for an order of 1, or of the rows for infinity.
Value matrix_norm(Value x, double order, const Dims& dims, bool keepdim, MaybeDType dtype) {
  require(dims.size() == 2, "a matrix norm needs two dimensions");
  const bool of_columns = std::abs(order) == 1;
  if (!of_columns && std::abs(order) != kInfinity)
    unsupported("the matrix norm of order {} needs singular values", order);
  const Value sums = vector_norm(x, 1, Dims{dims[of_columns ? 0 : 1]}, true, dtype);
  return vector_norm(sums, std::copysign(kInfinity, order), dims, keepdim, {});
}

Value named_norm(Value x, const std::string& name, const MaybeDims& dims, bool keepdim,
                 MaybeDType dtype) {
  if (name != "fro") unsupported("the matrix norm '{}' needs singular values", name);
  return vector_norm(x, 2, dims, keepdim, dtype);
}

Value vector_or_matrix_norm(Value x, optional<double> order, const MaybeDims& dims, bool keepdim,
                            MaybeDType dtype) {
  const Dims axes = or_all(x, dims);
  if (order && axes.size() == 2) return matrix_norm(x, *order, axes, keepdim, dtype);
  return vector_norm(x, order.value_or(2), axes, keepdim, dtype);
}

}  // namespace

void add_norm_rules(Rules& rules) {
  rules.add("linalg_vector_norm", vector_norm);
  rules.add("linalg__powsum", sum_of_powers);
  rules.add("linalg_matrix_norm", matrix_norm);
  rules.add("linalg_matrix_norm.str_ord linalg_norm.ord_str", named_norm);
  rules.add("linalg_norm", vector_or_matrix_norm);

  rules.add("norm.ScalarOpt_dim_dtype", legacy_norm);
  rules.add("norm.ScalarOpt_dim",
            [](Value x, optional<double> order, const Dims& dims, bool keepdim) {
              return legacy_norm(x, order, dims, keepdim, {});
            });
  rules.add("norm.ScalarOpt_dtype", [](Value x, optional<double> order, DType dtype) {
    return legacy_norm(x, order, {}, false, dtype);
  });
  rules.add("norm.Scalar",
            [](Value x, double order) { return legacy_norm(x, order, {}, false, {}); });
  rules.add("frobenius_norm.dim", [](Value x, const Dims& dims, bool keepdim) {
    return vector_norm(x, 2, dims, keepdim, {});
  });
}

}  // namespace taper::aten::tensor
