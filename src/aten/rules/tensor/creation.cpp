// Operators that make, fill, copy or convert tensors.
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"

namespace taper::aten::tensor {
namespace {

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

/// Whether each element of a matrix lies on a diagonal, or on the lower or upper side of it.
Value triangle(Builder& builder, const Size& rows, const Size& columns, const Size& diagonal,
               bool lower) {
  const Value edge = unsqueeze(iota(builder, rows), 1) + integer(builder, diagonal);
  const Value column = iota(builder, columns);
  return lower ? column <= edge : column >= edge;
}

template <bool kLower>
Value keep_triangle(Value x, const Size& diagonal) {
  return select(triangle(x.builder(), x.size(-2), x.size(-1), diagonal, kLower), x, 0);
}

template <bool kLower>
Value triangle_indices(Value rows, const Size& columns, const Size& diagonal, IndexDType as) {
  const Value inside = triangle(rows.builder(), to_size(rows), columns, diagonal, kLower);
  return cast(stack(nonzero_coordinates(inside), 0), as.dtype);
}

Value eye(Value rows, Value columns, MaybeDType dtype) {
  Builder& builder = rows.builder();
  const Value row = unsqueeze(iota(builder, to_size(rows)), 1);
  return cast(equal(row, iota(builder, to_size(columns))), dtype.value_or(DType::Float32));
}

Value one_hot(Value labels, Size classes) {
  if (classes == -1)
    classes = to_size(reduce(prim::Reduce::Max, ravel(labels), {0}) + 1, {.min = 1});
  check((labels >= 0) & (labels < size_like(labels, classes)), "a class is out of range");
  return to_int64(equal(unsqueeze(labels, -1), iota(labels.builder(), classes)));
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
  // Uninitialized memory may hold anything, so it may as well hold zeros.
  rules.add("zeros empty.memory_format _efficientzerotensor", fresh<0>);
  rules.add("empty_strided empty_permuted", [](const NewShape& size, const Shape& /*layout*/,
                                               MaybeDType dtype) { return fresh<0>(size, dtype); });
  rules.add("ones", fresh<1>);
  rules.add("zeros_like empty_like", same_shape<0>);
  rules.add("ones_like", same_shape<1>);
  rules.add("new_zeros new_empty", constant_like<0>);
  rules.add("new_empty_strided",
            [](Value like, const Shape& shape, const Shape& /*strides*/, MaybeDType dtype) {
              return constant_like<0>(like, shape, dtype);
            });
  rules.add("new_ones", constant_like<1>);
  rules.add("zero", [](Value x) { return same_shape<0>(x, {}); });
  rules.add("fill.Scalar fill.Tensor",
            [](Value x, Operand value) { return filled(x.shape(), value, x.dtype()); });

  rules.add("eye.m", eye);
  rules.add("eye", [](Value size, MaybeDType dtype) { return eye(size, size, dtype); });
  rules.add("one_hot", one_hot);
  rules.add("tril", keep_triangle<true>);
  rules.add("triu", keep_triangle<false>);
  rules.add("tril_indices", triangle_indices<true>);
  rules.add("triu_indices", triangle_indices<false>);
  rules.add("_shape_as_tensor", [](Value x) {
    Values sizes = {iota(x.builder(), 0)};
    for (const Size& size : x.shape()) sizes.push_back(ravel(integer(x.builder(), size)));
    return concat(sizes, 0);
  });

  rules.add(
      "clone _lazy_clone contiguous alias detach lift lift_fresh positive "
      "real conj _conj conj_physical _conj_physical resolve_conj resolve_neg",
      [](Value x) { return x; });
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
  rules.add("view.dtype",
            [](Value x, DType dtype) { return x.builder().add(prim::Bitcast{dtype}, {x}); });
}

}  // namespace taper::aten::tensor
