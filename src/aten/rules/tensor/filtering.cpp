// Operators that keep some elements, so that the size of their result depends on data.
#include "aten/rules/tensor/families.h"
#include "aten/rules/tensor/indices.h"
#include "graph/control.h"

namespace taper::aten::tensor {
namespace {

using std::optional;

/// A row of coordinates for each flat position.
Value coordinate_rows(Value positions, const Shape& shape) {
  if (shape.empty()) return full(positions, {positions.size(0), 0}, 0);
  return stack(unravel(positions, shape), 1);
}

Value nonzero_static(Value x, const Size& count, Operand fill) {
  const Value positions = pad(nonzero_positions_padded(x), 0, 0, count - element_count(x));
  const Value rows = coordinate_rows(positions, x.shape());
  const Value found = sum(to_int64(to_bool(ravel(x))), {0});
  return select(positions_along(rows, 0) < found, rows, fill.as(DType::Int64));
}

Value masked_select(Value x, Value mask) {
  const Values both = broadcast({x, mask});
  return gather(ravel(both[0]), 0, {nonzero_positions(both[1])});
}

/// A stable sort by each column in turn, from the last to the first.
Value lexical_order(Value rows) {
  if (rows.size(1) == 1) return argsort(ravel(rows), 0);
  const auto refine = [](const Values& order, const Values& column) -> ScanStep {
    return {{gather(order[0], 0, {argsort(gather(column[0], 0, order), 0)})}, {}};
  };
  return scan({iota(rows.builder(), rows.size(0))}, {transpose(rows, 0, 1)}, refine, true)
      .carried[0];
}

enum class Repeats : uint8_t { Anywhere, Consecutive };

/// The distinct slices along an axis, which of them each slice is, and how often each occurs.
template <Repeats kRepeats>
Values distinct_slices(Value x, int64_t dim) {
  Value rows = flatten(unsqueeze(move_axis(x, dim, 0), 1), 1, -1);
  Value order = iota(x.builder(), rows.size(0));
  if (kRepeats == Repeats::Anywhere) {
    order = lexical_order(rows);
    rows = gather(rows, 0, {order});
  }
  const Value changes = any(differ(drop_first(rows, 0), drop_last(rows, 0)), {1});
  const Value starts = reshape(pad(changes, 0, min(rows.size(0), 1), 0, 1), order.shape());
  const Value groups = running_sum(to_int64(starts), 0) - 1;
  const Value firsts = gather(order, 0, {nonzero_positions(starts)});
  return {gather(x, dim, {firsts}), tally(order, order.size(0), groups),
          tally(groups, firsts.size(0), scalar(groups, 1))};
}

/// The results that are not asked for are empty.
template <Repeats kRepeats>
Values distinct_elements(Value x, bool with_inverse, bool with_counts) {
  const Values found = distinct_slices<kRepeats>(ravel(x), 0);
  const Value empty = iota(x.builder(), 0);
  return {found[0], with_inverse ? reshape(found[1], x.shape()) : empty,
          with_counts ? found[2] : empty};
}

}  // namespace

void add_filtering_rules(Rules& rules) {
  rules.add("nonzero argwhere",
            [](Value x) { return coordinate_rows(nonzero_positions(x), x.shape()); });
  rules.add("nonzero_numpy where", [](Value x) { return nonzero_coordinates(with_rank(x, 1)); });
  rules.add("nonzero_static", nonzero_static);
  rules.add("masked_select", masked_select);

  using enum Repeats;
  // On a CPU, PyTorch sorts whether or not it is asked to.
  rules.add("_unique", [](Value x, bool /*sorted*/, bool with_inverse) {
    const Values found = distinct_elements<Anywhere>(x, with_inverse, false);
    return Values{found[0], found[1]};
  });
  rules.add("_unique2", [](Value x, bool /*sorted*/, bool with_inverse, bool with_counts) {
    return distinct_elements<Anywhere>(x, with_inverse, with_counts);
  });
  rules.add("unique_dim", [](Value x, int64_t dim, bool /*sorted*/, bool /*with_inverse*/,
                             bool /*with_counts*/) { return distinct_slices<Anywhere>(x, dim); });
  rules.add("unique_dim_consecutive",
            [](Value x, int64_t dim, bool /*with_inverse*/, bool /*with_counts*/) {
              return distinct_slices<Consecutive>(x, dim);
            });
  rules.add("unique_consecutive",
            [](Value x, bool with_inverse, bool with_counts, optional<int64_t> dim) {
              return dim ? distinct_slices<Consecutive>(x, *dim)
                         : distinct_elements<Consecutive>(x, with_inverse, with_counts);
            });
}

}  // namespace taper::aten::tensor
