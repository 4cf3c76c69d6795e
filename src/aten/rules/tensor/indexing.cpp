// Operators that read or write by index, and padding.
#include "aten/rules/tensor/families.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten {
namespace {

using std::optional;
using Subscripts = std::vector<optional<Value>>;

Value as_index(Value index) {
  if (index.dtype() != DType::Int64 && index.dtype() != DType::Int32) {
    unsupported("an index of {} is not supported", to_string(index.dtype()));
  }
  return cast(index, DType::Int64);
}

Value scatter(Value x, Value updates, const prim::Scatter& op, const Values& indices) {
  Values operands = {x, cast(updates, x.dtype())};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return x.builder().add(op, operands);
}

/// NumPy's advanced indexing. If slices separate the indexed axes, those move to the front.
struct Indexing {
  Dims order;
  int64_t axis = 0;
  Values indices;

  Indexing(Value x, const Subscripts& subscripts) : order(identity_order(x.rank())) {
    require(std::ssize(subscripts) <= x.rank(), "there are more indices than dimensions");
    const auto is_indexed = [&](int64_t k) {
      return k < std::ssize(subscripts) && subscripts[k].has_value();
    };
    Dims axes;
    for (int64_t k = 0; const optional<Value>& subscript : subscripts) {
      if (subscript) {
        axes.push_back(k);
        indices.push_back(as_index(*subscript));
      }
      ++k;
    }
    require(!axes.empty(), "there is no index");
    indices = broadcast(indices);
    if (axes.back() - axes.front() + 1 == std::ssize(axes)) {
      axis = axes.front();
    } else {
      std::ranges::stable_partition(order, is_indexed);
    }
  }
};

Value index(Value x, const Subscripts& subscripts) {
  const Indexing at(x, subscripts);
  return gather(permute(x, at.order), at.axis, at.indices, true);
}

Value index_put(Value x, const Subscripts& subscripts, Value values, bool accumulate) {
  const optional<Value> mask = subscripts.size() == 1 ? subscripts[0] : std::nullopt;
  if (mask && mask->dtype() == DType::Bool && element_count(values.shape()) == 1 &&
      mask->rank() <= x.rank()) {
    Shape shape = mask->shape();
    shape.resize(x.rank(), 1);
    const Value value = cast(reshape(values, {}), x.dtype());
    return select(reshape(*mask, shape), accumulate ? x + value : value, x);
  }
  const Indexing at(x, subscripts);
  const Shape shape = index(x, subscripts).shape();
  while (values.rank() > std::ssize(shape)) values = squeeze(values, {0});
  const Value result =
      scatter(permute(x, at.order), expand(values, shape), {at.axis, true, accumulate}, at.indices);
  return permute(result, inverse_permutation(at.order));
}

template <bool kAdds>
Value scatter_along(Value x, int64_t dim, Value index, Operand source) {
  const Values at = coordinates_along(as_index(index), dim);
  Value updates = source.value.rank() == 0 ? expand(source.value, at[0].shape()) : source.value;
  for (int64_t axis = 0; axis < updates.rank(); ++axis)
    updates = slice(updates, axis, 0, at[0].size(axis));
  return reshape(scatter(with_rank(x, 1), updates, {0, false, kAdds}, at), x.shape());
}

Value triangle(Value x, const Size& diagonal, bool lower) {
  Builder& builder = x.builder();
  const Value edge = unsqueeze(iota(builder, x.size(-2)), 1) + integer(builder, diagonal);
  const Value columns = iota(builder, x.size(-1));
  return select(lower ? columns <= edge : edge <= columns, x, scalar(x, 0));
}

/// The elements that lie before and after an axis in one of PyTorch's padding modes.
Value pad_axis(Value x, int64_t axis, const Size& before, const Size& after,
               std::string_view mode) {
  if (before == 0 && after == 0) return x;
  const Size size = x.size(axis);
  const Size head = max(before, 0);
  const Size tail = max(after, 0);
  Values parts;
  if (mode == "reflect") {
    parts = {slice(x, axis, head, head, -1), x, slice(x, axis, size - 2, tail, -1)};
  } else if (mode == "replicate") {
    parts = {repeat_each(slice(x, axis, 0, 1), axis, head), x,
             repeat_each(slice(x, axis, size - 1, 1), axis, tail)};
  } else if (mode == "circular" && head == before && tail == after) {
    parts = {slice(x, axis, size - head, head), x, slice(x, axis, 0, tail)};
  } else {
    unsupported("'{}' padding by {} and {} is not supported", mode, to_string(before),
                to_string(after));
  }
  std::erase_if(parts, [&](Value part) { return part.size(axis) == 0; });
  return pad(concat(parts, axis), axis, before - head, after - tail);
}

Value pad_last_axes(Value x, const Shape& amounts, const std::string& mode,
                    optional<double> value) {
  require(amounts.size() % 2 == 0, "the padding must come in pairs");
  for (int64_t k = 0; 2 * k < std::ssize(amounts); ++k) {
    const Size& before = amounts[2 * k];
    const Size& after = amounts[(2 * k) + 1];
    x = mode == "constant" ? pad(x, -1 - k, before, after, value.value_or(0))
                           : pad_axis(x, -1 - k, before, after, mode);
  }
  return x;
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules.add("embedding",
            [](Value table, Value indices, int64_t /*padding_idx*/, bool /*scale_grad_by_freq*/,
               bool /*sparse*/) { return gather(table, 0, {as_index(indices)}); });
  rules.add("index_select", [](Value x, int64_t dim, Value index) {
    const Value rows = gather(with_rank(x, 1), dim, {with_rank(as_index(index), 1)});
    return x.rank() == 0 ? reshape(rows, {}) : rows;
  });
  rules.add("index.Tensor _unsafe_index.Tensor", index);
  rules.add("gather", [](Value x, int64_t dim, Value index, bool /*sparse_grad*/) {
    return take_along(x, dim, as_index(index));
  });

  rules.add("index_put", index_put);
  rules.add("index_copy", [](Value x, int64_t dim, Value index, Value source) {
    const prim::Scatter op{wrap_axis(dim, x.rank()), false, false};
    return reshape(
        scatter(with_rank(x, 1), with_rank(source, 1), op, {with_rank(as_index(index), 1)}),
        x.shape());
  });
  rules.add("scatter.src scatter.value", scatter_along<false>);
  rules.add("scatter_add", scatter_along<true>);

  rules.add("tril", [](Value x, const Size& diagonal) { return triangle(x, diagonal, true); });
  rules.add("triu", [](Value x, const Size& diagonal) { return triangle(x, diagonal, false); });

  rules.add("pad", pad_last_axes);
  rules.add("constant_pad_nd", [](Value x, const Shape& amounts, double value) {
    return pad_last_axes(x, amounts, "constant", value);
  });
  rules.add("reflection_pad1d reflection_pad2d reflection_pad3d",
            [](Value x, const Shape& amounts) { return pad_last_axes(x, amounts, "reflect", {}); });
  rules.add(
      "replication_pad1d replication_pad2d replication_pad3d",
      [](Value x, const Shape& amounts) { return pad_last_axes(x, amounts, "replicate", {}); });
}

}  // namespace taper::aten
