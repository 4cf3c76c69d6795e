// Norms of vectors and matrices, and condition numbers.
#include <cmath>

#include "aten/rules/linalg/lu.h"
#include "aten/rules/linalg/spectra.h"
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

/// A vector norm of the singular values of the matrices along two dimensions.
Value schatten_norm(Value x, double order, const Dims& dims, bool keepdim, MaybeDType dtype) {
  require(dims.size() == 2, "a matrix norm needs two dimensions");
  const auto [first, second] =
      std::minmax({wrap_axis(dims[0], x.rank()), wrap_axis(dims[1], x.rank())});
  require(first != second, "a matrix norm needs two different dimensions");
  const Value matrices = move_axis(move_axis(x, second, -1), first, -2);
  const Value values = linalg::singular_values(cast(matrices, dtype.value_or(x.dtype())));
  const Value norms = vector_norm(values, order, Dims{-1}, false, {});
  return keepdim ? unsqueeze(unsqueeze(norms, first), second) : norms;
}

/// The extreme among the sums of the columns for an order of 1, among the singular values for 2, or
/// among the sums of the rows for infinity.
Value matrix_norm(Value x, double order, const Dims& dims, bool keepdim, MaybeDType dtype) {
  require(dims.size() == 2, "a matrix norm needs two dimensions");
  if (std::abs(order) == 2)
    return schatten_norm(x, std::copysign(kInfinity, order), dims, keepdim, dtype);
  const bool of_columns = std::abs(order) == 1;
  require(of_columns || std::abs(order) == kInfinity, "there is no matrix norm of order {}", order);
  const Value sums = vector_norm(x, 1, Dims{dims[of_columns ? 0 : 1]}, true, dtype);
  return vector_norm(sums, std::copysign(kInfinity, order), dims, keepdim, {});
}

Value named_norm(Value x, const std::string& name, const MaybeDims& dims, bool keepdim,
                 MaybeDType dtype) {
  if (name == "nuc") return schatten_norm(x, 1, or_all(x, dims), keepdim, dtype);
  require(name == "fro", "there is no matrix norm '{}'", name);
  return vector_norm(x, 2, dims, keepdim, dtype);
}

Value vector_or_matrix_norm(Value x, optional<double> order, const MaybeDims& dims, bool keepdim,
                            MaybeDType dtype) {
  const Dims axes = or_all(x, dims);
  if (order && axes.size() == 2) return matrix_norm(x, *order, axes, keepdim, dtype);
  return vector_norm(x, order.value_or(2), axes, keepdim, dtype);
}

/// The norm of a matrix times that of its inverse, or infinity if it has none.
Value condition_in(Value a, const std::function<Value(Value)>& norm) {
  const Values inverted = linalg::inverse_with_info(a, false);
  const Value product = norm(a) * norm(inverted[0]);
  return select(to_bool(inverted[1]) | is_nan(product), kInfinity, product);
}

Value condition_number(Value a, optional<double> given) {
  const double order = given.value_or(2);
  if (std::abs(order) != 2)
    return condition_in(a, [&](Value x) { return matrix_norm(x, order, {-2, -1}, false, {}); });
  const Value values = linalg::singular_values(a);
  const auto extreme = [&](double sign) {
    return vector_norm(values, std::copysign(kInfinity, sign), Dims{-1}, false, {});
  };
  return extreme(order) / extreme(-order);
}

Value named_condition_number(Value a, const std::string& name) {
  if (name != "nuc")
    return condition_in(a, [&](Value x) { return named_norm(x, name, Dims{-2, -1}, false, {}); });
  const Value values = linalg::singular_values(a);
  const Value product = total(values, {-1}) * total(1 / values, {-1});
  return select(is_nan(product), kInfinity, product);
}

}  // namespace

void add_norm_rules(Rules& rules) {
  rules.add("linalg_vector_norm", vector_norm);
  rules.add("linalg__powsum", sum_of_powers);
  rules.add("linalg_matrix_norm", matrix_norm);
  rules.add("linalg_matrix_norm.str_ord linalg_norm.ord_str", named_norm);
  rules.add("linalg_norm", vector_or_matrix_norm);

  rules.add("linalg_cond", condition_number);
  rules.add("linalg_cond.p_str", named_condition_number);
  rules.add("nuclear_norm",
            [](Value x, bool keepdim) { return named_norm(x, "nuc", {}, keepdim, {}); });
  rules.add("nuclear_norm.dim", [](Value x, const Dims& dims, bool keepdim) {
    return named_norm(x, "nuc", dims, keepdim, {});
  });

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
