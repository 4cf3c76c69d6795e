// Matmuls of matrices and vectors.
#include "aten/rules/layer/families.h"
#include "aten/rules/layer/maths.h"
#include "aten/rules/linalg/lu.h"
#include "base/check.h"
#include "graph/control.h"
#include "graph/limits.h"

namespace taper::aten::layer {
namespace {

/// beta x + alpha y, in the shape of y.
Value add_scaled(Value x, Value y, Operand beta, Operand alpha) {
  const DType dtype = y.dtype();
  if (dtype == DType::Bool) return (y & alpha.as(dtype)) | (cast(x, dtype) & beta.as(dtype));
  const Value scaled = y * alpha.as(dtype);
  // With beta 0, PyTorch ignores even a NaN in x.
  return splat_value(beta.value) == 0 ? scaled : scaled + (cast(x, dtype) * beta.as(dtype));
}

Value add_gemm(Value x, Value a, Value b, Operand beta, Operand alpha) {
  return add_scaled(x, torch_matmul(a, b), beta, alpha);
}

Value outer(Value a, Value b) {
  const DType dtype = promote_types(a.dtype(), b.dtype());
  return binary(dtype == DType::Bool ? prim::Binary::And : prim::Binary::Mul,
                unsqueeze(cast(a, dtype), 1), cast(b, dtype));
}

/// Multiplies away the longest inner axis first, which keeps the partial products small.
Value chain_matmul(Values factors) {
  require(!factors.empty(), "there is nothing to multiply");
  while (factors.size() > 1) {
    const auto right =
        std::ranges::max_element(factors.begin() + 1, factors.end(), {}, [](Value x) {
          return std::pair(x.size(0).bounds().max, -element_count(x.shape()).bounds().max);
        });
    right[-1] = torch_matmul(right[-1], *right);
    factors.erase(right);
  }
  return factors[0];
}

Value matrix_power(Value x, int64_t n) {
  require(n > INT64_MIN, "the power {} is out of range", n);
  if (n < 0) return matrix_power(linalg::inverse(x), -n);
  if (n == 0) return linalg::identity_like(x);
  if (n == 1) return x;
  const Value even = matrix_power(matmul(x, x), n / 2);
  return n % 2 == 0 ? even : matmul(even, x);
}

/// A mixture of experts: the rows before `ends[g]` that no earlier group has go through weight g.
Value grouped_matmul(Value rows, Value weights, Value ends) {
  if (rows.rank() != 2 || weights.rank() != 3)
    unsupported("only a matrix times a stack of matrices is supported");
  require_few_calls(weights.size(0).value());
  const Value total = integer(rows.builder(), rows.size(0));
  Value result = full(rows, {rows.size(0), weights.size(2)}, 0);
  if (rows.size(0) == 0) return result;
  Value start = integer(rows.builder(), 0);
  for (int64_t group = 0; group < weights.size(0).value(); ++group) {
    const Value given = cast(reshape(slice(ends, 0, group, 1), {}), DType::Int64);
    const Value end = minimum(maximum(given, start), total);
    const auto multiply = [&] {
      // The minimum changes no value, but bounds the count.
      const Value count = minimum(end - start, integer(rows.builder(), rows.size(0)));
      const Value own = start + iota(rows.builder(), to_size(count, {.min = 1}, "rows"));
      const Value product = matmul(gather(rows, 0, {own}), pick(weights, 0, group));
      return Values{put(result, 0, {own}, product)};
    };
    result = branch(start < end, multiply, [&] { return Values{result}; })[0];
    start = end;
  }
  return result;
}

Value cross(Value a, Value b, int64_t dim) {
  const auto turned = [&](Value x, int64_t by) {
    return concat({slice(x, dim, by, 3 - by), slice(x, dim, 0, by)}, dim);
  };
  require(a.rank() == b.rank() && !never_equal(a.size(dim), 3) && !never_equal(b.size(dim), 3),
          "it takes vectors of length 3");
  return (turned(a, 1) * turned(b, 2)) - (turned(a, 2) * turned(b, 1));
}

}  // namespace

void add_matmul_rules(Rules& rules) {
  rules.add("matmul linalg_matmul mm bmm mv dot vdot", torch_matmul);
  rules.add("_int_mm",
            [](Value a, Value b) { return matmul(cast(a, DType::Int32), cast(b, DType::Int32)); });
  rules.add("linear", linear);
  rules.add("transformers::grouped_mm_fallback", grouped_matmul);
  rules.add("_grouped_mm", [](Value rows, Value weights, std::optional<Value> ends,
                              std::optional<Value> bias, std::optional<DType> dtype) {
    if (bias) unsupported("a bias is not supported");
    return cast(ends ? grouped_matmul(rows, weights, *ends) : matmul(rows, weights),
                dtype.value_or(rows.dtype()));
  });
  rules.add("_weight_int8pack_mm", [](Value x, Value weight, Value scales) {
    // With the cast last, `optimize` sees a quantized weight.
    return torch_matmul(x, cast(transpose(weight, 0, 1), x.dtype())) * scales;
  });
  // The float8 factors arrive as their values.
  rules.add("_scaled_mm", [](Value a, Value b, Value a_scale, Value b_scale, MaybeValue bias,
                             MaybeValue result_scale, std::optional<DType> dtype, bool /*fast*/) {
    if (result_scale) unsupported("scale_result is not supported, as PyTorch's CPU ignores it");
    const Value y = matmul(a * a_scale, b * b_scale);
    return cast(bias ? y + cast(*bias, y.dtype()) : y, dtype.value_or(y.dtype()));
  });
  rules.add("outer ger", outer);
  rules.add("chain_matmul linalg_multi_dot", chain_matmul);
  rules.add("matrix_power linalg_matrix_power", matrix_power);
  rules.add("linalg_vecdot",
            [](Value a, Value b, int64_t dim) { return squeeze(sum(a * b, {dim}), {dim}); });

  rules.add("addmm baddbmm addmv", add_gemm);
  rules.add("addbmm", [](Value x, Value a, Value b, Operand beta, Operand alpha) {
    return add_gemm(x, flatten(transpose(a, 0, 1), 1, 2), flatten(b, 0, 1), beta, alpha);
  });
  rules.add("addr", [](Value x, Value a, Value b, Operand beta, Operand alpha) {
    return add_scaled(x, outer(cast(a, result_type({x, a, b})), b), beta, alpha);
  });
  rules.add("_addmm_activation",
            [](Value x, Value a, Value b, Operand beta, Operand alpha, bool use_gelu) {
              const Value result = add_gemm(x, a, b, beta, alpha);
              return use_gelu ? unary(prim::Unary::Gelu, result) : relu(result);
            });

  rules.add("linalg_cross", cross);
  rules.add("cross", [](Value a, Value b, std::optional<int64_t> dim) {
    // The default is the first dimension of size 3.
    for (int64_t axis = 0; !dim && axis < a.rank(); ++axis) {
      if (!never_equal(a.size(axis), 3) && a.size(axis).value() == 3) dim = axis;
    }
    return cross(a, b, dim.value_or(0));
  });
}

}  // namespace taper::aten::layer
