// Differences, derivatives and integrals of sampled functions.
#include "aten/rules/tensor/axes.h"
#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten::tensor {
namespace {

using std::optional;
using Operands = std::vector<Operand>;

Value steps(Value x, int64_t dim) {
  return binary(x.dtype() == DType::Bool ? prim::Binary::Xor : prim::Binary::Sub,
                drop_first(x, dim), drop_last(x, dim));
}

Value diff(Value x, int64_t order, int64_t dim, optional<Value> prepend, optional<Value> append) {
  if (order == 0) return x;
  const DType dtype = promote_types(
      x.dtype(), promote_types(prepend.value_or(x).dtype(), append.value_or(x).dtype()));
  x = cast(x, dtype);
  if (prepend) x = concat({cast(*prepend, dtype), x}, dim);
  if (append) x = concat({x, cast(*append, dtype)}, dim);
  for (; order > 0 && x.size(dim) != 0; --order) x = steps(x, dim);
  return x;
}

/// The distances between the samples of y, in the float type of the two. `spacing` is that
/// distance, or else the places of the samples: a vector, or a tensor that broadcasts against y.
Value intervals(Value y, Operand spacing, int64_t dim) {
  const DType dtype = float_type(result_type({y, spacing}));
  const Value x = spacing.value;
  if (x.rank() == 0) return cast(x, dtype);
  return cast(steps(x.rank() == 1 ? along_axis(x, dim, y.rank()) : with_rank(x, y.rank()), dim),
              dtype);
}

Value trapezoids(Value y, Operand spacing, int64_t dim) {
  const Value widths = intervals(y, spacing, dim);
  y = cast(y, widths.dtype());
  return (drop_first(y, dim) + drop_last(y, dim)) * widths * 0.5;
}

/// The slope of the parabola through each sample and its neighbors. At the ends it is that of the
/// nearest line or parabola.
Value derivative(Value y, Operand spacing, int64_t dim, int64_t edge_order) {
  require(edge_order == 1 || edge_order == 2, "the order at the edges must be 1 or 2");
  const Value widths = intervals(y, spacing, dim);
  y = cast(y, widths.dtype());
  const Value slopes = steps(y, dim) / widths;
  const Value inner = [&] {
    // With even spacing the sample itself has no weight, even if it is NaN.
    if (widths.rank() == 0) return (drop_first(y, dim, 2) - drop_last(y, dim, 2)) / (widths * 2);
    const Value before = drop_last(widths, dim);
    const Value after = drop_first(widths, dim);
    return ((after * drop_last(slopes, dim)) + (before * drop_first(slopes, dim))) /
           (before + after);
  }();

  // A parabola's slope is linear, so that of a chord is the mean of those at its ends.
  const auto edge = [&](bool last) {
    const auto outermost = [&](Value x) { return slice(x, dim, last ? x.size(dim) - 1 : 0, 1); };
    return edge_order == 1 ? outermost(slopes) : (outermost(slopes) * 2) - outermost(inner);
  };
  return concat({edge(false), inner, edge(true)}, dim);
}

Values gradient(Value y, const Operands& spacings, const Dims& dims, int64_t edge_order) {
  require(spacings.size() == dims.size(), "there must be a spacing for each dimension");
  Values results;
  for (size_t k = 0; k < dims.size(); ++k)
    results.push_back(derivative(y, spacings[k], dims[k], edge_order));
  return results;
}

Values even_gradient(Value y, optional<Operand> spacing, const Dims& dims, int64_t edge_order) {
  const Operand one(integer(y.builder(), 1), true);
  return gradient(y, Operands(dims.size(), spacing.value_or(one)), dims, edge_order);
}

Dims one_or_all(Value y, optional<int64_t> dim) {
  return dim ? Dims{*dim} : identity_order(y.rank());
}

}  // namespace

void add_calculus_rules(Rules& rules) {
  rules.add("diff", diff);
  rules.add("trapezoid.x trapezoid.dx trapz.x trapz.dx", [](Value y, Operand spacing, int64_t dim) {
    const Value area = total(trapezoids(y, spacing, dim), {dim});
    // Without samples, PyTorch does not promote integers.
    return y.size(dim) == 0 ? cast(area, y.dtype()) : area;
  });
  rules.add("cumulative_trapezoid.x cumulative_trapezoid.dx",
            [](Value y, Operand spacing, int64_t dim) {
              return running_sum(trapezoids(y, spacing, dim), dim);
            });

  rules.add("gradient.scalarrayarray gradient.tensorarray", gradient);
  rules.add("gradient.scalarrayint gradient.tensorarrayint",
            [](Value y, const Operands& spacings, optional<int64_t> dim, int64_t edge_order) {
              return gradient(y, spacings, one_or_all(y, dim), edge_order);
            });
  rules.add("gradient.scalararray", even_gradient);
  rules.add("gradient.scalarint",
            [](Value y, optional<Operand> spacing, optional<int64_t> dim, int64_t edge_order) {
              return even_gradient(y, spacing, one_or_all(y, dim), edge_order);
            });
  rules.add("gradient.array", [](Value y, const Dims& dims, int64_t edge_order) {
    return even_gradient(y, {}, dims, edge_order);
  });
}

}  // namespace taper::aten::tensor
