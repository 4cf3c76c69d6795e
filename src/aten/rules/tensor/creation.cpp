// Operators that make, fill, copy or convert tensors.
#include <cmath>

#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "base/elements.h"

namespace taper::aten {
namespace {

using MaybeDType = std::optional<DType>;

Value filled(const Shape& shape, Operand value, MaybeDType dtype) {
  return expand(value.as(dtype.value_or(result_type({value}))), shape);
}

template <int kValue>
Value constant_like(Value like, const Shape& shape, MaybeDType dtype) {
  return full(cast(like, dtype.value_or(like.dtype())), shape, kValue);
}

template <int kValue>
Value same_shape(Value like, MaybeDType dtype) {
  return constant_like<kValue>(like, like.shape(), dtype);
}

template <int kValue>
Value fresh(const NewShape& size, MaybeDType dtype) {
  return filled(size.shape, integer(*size.builder, kValue), dtype.value_or(DType::Float32));
}

Size exact_size(const Operand& number) {
  if (const auto* size = number.value.as<prim::SizeValue>()) return size->size;
  const auto* constant = number.value.as<prim::Constant>();
  require(constant != nullptr && number.value.rank() == 0, "a range's bound is not a number");
  return widen<int64_t>(constant->tensor)[0];
}

Value arange(Operand start, Operand end, Operand step, MaybeDType dtype) {
  const DType natural = result_type({start, end, step});
  const DType wide = is_float(natural) ? DType::Float64 : DType::Int64;
  const auto is_whole = [](const Operand& bound) {
    return bound.number() == std::trunc(bound.number());
  };
  if (is_float(natural) && !is_float(dtype.value_or(natural)) &&
      !(is_whole(start) && is_whole(end) && is_whole(step))) {
    unsupported("a range of integers needs whole bounds and steps");
  }
  require(step.number() != 0, "the step is zero");
  Size length;
  if (is_float(natural)) {
    length = truncate_to_integer(std::ceil((end.number() - start.number()) / step.number()));
  } else {
    const int64_t sign = step.number() > 0 ? 1 : -1;
    length = ceil_div((exact_size(end) - exact_size(start)) * sign, exact_size(step) * sign);
  }
  const Value steps = cast(iota(start.value.builder(), length), wide) * step.as(wide);
  return cast(steps + start.as(wide), dtype.value_or(natural));
}

Operand number(const Operand& beside, int64_t value) {
  return {integer(beside.value.builder(), value), true};
}

Value linspace(Operand start, Operand end, int64_t steps, MaybeDType dtype) {
  const double stride =
      steps > 1 ? (end.number() - start.number()) / static_cast<double>(steps - 1) : 0;
  const Value index = cast(iota(start.value.builder(), steps), DType::Float64);
  const DType result = dtype.value_or(DType::Float32);
  if (!is_float(result)) unsupported("it is supported only for floats");
  return cast((index * stride) + start.number(), result);
}

Value dropout(Value x, double probability, bool training) {
  if (training && probability > 0) {
    throw Error(ErrorKind::Unsupported, "dropout is in training mode", "",
                "call model.eval() before exporting");
  }
  return x;
}

}  // namespace

void add_creation_rules(Rules& rules) {
  rules.add("full", filled);
  rules.add("scalar_tensor", [](Operand value, MaybeDType dtype) {
    return value.as(dtype.value_or(DType::Float32));
  });
  rules.add("full_like", [](Value like, Operand value, MaybeDType dtype) {
    return filled(like.shape(), value, dtype.value_or(like.dtype()));
  });
  rules.add("new_full", [](Value like, const Shape& shape, Operand value, MaybeDType dtype) {
    return filled(shape, value, dtype.value_or(like.dtype()));
  });
  // Uninitialised memory may hold anything, so it may as well hold zeros.
  rules.add("zeros empty.memory_format", fresh<0>);
  rules.add("ones", fresh<1>);
  rules.add("zeros_like empty_like", same_shape<0>);
  rules.add("ones_like", same_shape<1>);
  rules.add("new_zeros new_empty", constant_like<0>);
  rules.add("new_ones", constant_like<1>);
  rules.add("zero", [](Value x) { return same_shape<0>(x, {}); });
  rules.add("fill.Scalar fill.Tensor",
            [](Value x, Operand value) { return filled(x.shape(), value, x.dtype()); });

  rules.add("arange.start_step", arange);
  rules.add("arange.start", [](Operand start, Operand end, MaybeDType dtype) {
    return arange(start, end, number(end, 1), dtype);
  });
  rules.add("arange", [](Operand end, MaybeDType dtype) {
    return arange(number(end, 0), end, number(end, 1), dtype);
  });
  rules.add("linspace", linspace);

  rules.add("clone contiguous alias detach lift_fresh", [](Value x) { return x; });
  rules.add("dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout);
  rules.add("copy", [](Value x, Value source) {
    // Assigning to a slice may bring extra leading axes of size 1.
    while (source.rank() > x.rank()) source = squeeze(source, {0});
    return filled(x.shape(), source, x.dtype());
  });
  rules.add("_to_copy",
            [](Value x, MaybeDType dtype) { return cast(x, dtype.value_or(x.dtype())); });
  rules.add("to.dtype to.device to.dtype_layout", [](Value x, MaybeDType dtype, bool /*copy*/) {
    return cast(x, dtype.value_or(x.dtype()));
  });
  rules.add("to.other", [](Value x, Value other, bool /*copy*/) { return cast(x, other.dtype()); });
  rules.add("type_as", [](Value x, Value other) { return cast(x, other.dtype()); });
}

}  // namespace taper::aten
