// Subscripts, and the other operators that read by index.
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"
#include "base/check.h"
#include "base/layout.h"

namespace taper::aten::tensor {
namespace {

using std::optional;
using Subscripts = std::vector<optional<Value>>;

bool is_mask(Value subscript) {
  return subscript.dtype() == DType::Bool || subscript.dtype() == DType::UInt8;
}

/// NumPy's advanced indexing. If slices separate the indexed axes, those move to the front.
struct Indexing {
  Dims order;
  int64_t axis = 0;
  Values indices;

  Indexing(Value x, const Subscripts& subscripts) : order(identity_order(x.rank())) {
    Dims axes;
    int64_t next = 0;
    for (const optional<Value>& subscript : subscripts) {
      if (!subscript) {
        ++next;
        continue;
      }
      // A mask stands for the coordinates of its true elements.
      for (const Value& index :
           is_mask(*subscript) ? nonzero_coordinates(*subscript) : Values{as_index(*subscript)}) {
        axes.push_back(next++);
        indices.push_back(index);
      }
    }
    require(next <= x.rank(), "there are more indices than dimensions");
    if (axes.empty()) unsupported("a subscript indexes no dimension");
    indices = broadcast(indices);
    if (axes.back() - axes.front() + 1 == std::ssize(axes)) {
      axis = axes.front();
    } else {
      std::ranges::stable_partition(order,
                                    [&](int64_t k) { return std::ranges::count(axes, k) > 0; });
    }
  }
};

Value index(Value x, const Subscripts& subscripts) {
  const Indexing at(x, subscripts);
  return gather(permute(x, at.order), at.axis, at.indices, true);
}

/// `x[..., mask] = values` as a choice between two tensors, which needs no size that depends on
/// data. Nothing unless the mask is the only index and all of its places get the same values.
optional<Value> put_by_choice(Value x, const Subscripts& subscripts, Value values,
                              bool accumulate) {
  const auto is_given = [](const optional<Value>& subscript) { return subscript.has_value(); };
  const auto given = std::ranges::find_if(subscripts, is_given);
  if (std::ranges::count_if(subscripts, is_given) != 1 || !is_mask(**given)) return std::nullopt;
  Value mask = to_bool(**given);
  const int64_t trailing = x.rank() - (given - subscripts.begin()) - mask.rank();
  while (values.rank() > 0 && values.size(0) == 1) values = squeeze(values, {0});
  if (values.rank() > trailing) return std::nullopt;
  for (int64_t k = 0; k < trailing; ++k) mask = unsqueeze(mask, -1);
  values = cast(values, x.dtype());
  return select(mask, accumulate ? plus(x, values) : values, x);
}

Value index_put(Value x, const Subscripts& subscripts, Value values, bool accumulate) {
  if (const optional<Value> chosen = put_by_choice(x, subscripts, values, accumulate))
    return *chosen;
  const Indexing at(x, subscripts);
  const Value result = scatter({.axis = at.axis, .wraps = true, .adds = accumulate},
                               permute(x, at.order), at.indices, values);
  return permute(result, inverse_permutation(at.order));
}

/// For the operators that allow any index where their mask is false.
Subscripts clamped(Value x, Subscripts subscripts) {
  for (int64_t axis = 0; optional<Value> & index : subscripts) {
    const Size& size = x.size(axis++);
    if (!index) continue;
    index = minimum(maximum(*index, size_like(*index, -size)), size_like(*index, size - 1));
  }
  return subscripts;
}

Value take_along_dim(Value x, Value index, optional<int64_t> dim) {
  if (!dim) return gather(ravel(x), 0, {ravel(as_index(index))});
  if (x.rank() == 0) return take_along(x, 0, as_index(index));
  // Coordinates broadcast for free, where broadcasting x might copy it.
  Values coordinates;
  for (const int64_t axis : identity_order(x.rank()))
    coordinates.push_back(positions_along(x, axis));
  coordinates[wrap_axis(*dim, x.rank())] = as_index(index);
  return gather(x, 0, broadcast(coordinates), true);
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules.add("index.Tensor _unsafe_index.Tensor", index);
  rules.add("index_put _unsafe_index_put", index_put);
  rules.add("_index_put_impl",
            [](Value x, const Subscripts& subscripts, Value values, bool accumulate,
               bool /*unsafe*/) { return index_put(x, subscripts, values, accumulate); });
  rules.add("_unsafe_masked_index",
            [](Value x, Value mask, const Subscripts& subscripts, Operand fill) {
              return select(mask, index(x, clamped(x, subscripts)), fill.as(x.dtype()));
            });
  rules.add("_unsafe_masked_index_put_accumulate",
            [](Value x, Value mask, const Subscripts& subscripts, Value values) {
              return index_put(x, clamped(x, subscripts), select(mask, values, 0), true);
            });

  rules.add("embedding",
            [](Value table, Value indices, int64_t /*padding_idx*/, bool /*scale_grad_by_freq*/,
               bool /*sparse*/) { return gather(table, 0, {as_index(indices)}); });
  rules.add("index_select", [](Value x, int64_t dim, Value index) {
    const Value rows = gather(with_rank(x, 1), dim, {with_rank(as_index(index), 1)});
    return x.rank() == 0 ? reshape(rows, {}) : rows;
  });
  rules.add("gather", [](Value x, int64_t dim, Value index, bool /*sparse_grad*/) {
    // An empty index need not have the rank of x, nor be of integers.
    if (element_count(index) == 0) return full(x, index.shape(), 0);
    return take_along(x, dim, as_index(index));
  });
  rules.add("take",
            [](Value x, Value index) { return gather(ravel(x), 0, {as_index(index)}, true); });
  rules.add("take_along_dim", take_along_dim);
}

}  // namespace taper::aten::tensor
