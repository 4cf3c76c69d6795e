// Hoare's selection with a median-of-three pivot. Each pass of the loop partitions every row once.
#include "aten/rules/tensor/quickselect.h"

#include "graph/composite.h"
#include "graph/control.h"

namespace taper::aten::tensor {
namespace {

/// NaN is above all else.
Value is_above(Value a, Value b) { return select(equal(a, a), b < a, equal(b, b)); }

Value count_so_far(Value flags) {
  return flags.builder().add(prim::CumSum{1}, {cast(flags, DType::Int64)});
}

/// The rows in some order. Positions are columns, with an entry for each row.
struct Arrangement {
  Value rows;
  Value order;
  Value index = unsqueeze(iota(rows.builder(), rows.size(1)), 0);

  Value values() const { return take_along(rows, 1, order); }
  Value at(Value position) const { return take_along(rows, 1, take_along(order, 1, position)); }

  void swap(Value a, Value b) {
    order = select(equal(index, a), take_along(order, 1, b),
                   select(equal(index, b), take_along(order, 1, a), order));
  }

  void sort_pair(Value a, Value b) { swap(a, select(is_above(at(a), at(b)), b, a)); }
};

/// Partitions from `low` to `high` around the element at `low`. Two scans run toward each other,
/// and the t-th place where one stops swaps with the other's t-th, until they cross. Returns where
/// the rising and the falling scan end.
std::pair<Value, Value> partition(Arrangement& row, Value low, Value high) {
  const Value pivot = row.at(low);
  const Value index = expand(row.index, row.order.shape());
  const Value inside = (low + 1 < index) & (index < high);
  const Value stops_rise = inside & ~is_above(pivot, row.values());
  const Value stops_fall = inside & ~is_above(row.values(), pivot);
  const Value rise_turn = count_so_far(stops_rise);
  const Value fall_turn = flip(count_so_far(flip(stops_fall, 1)), 1);
  const Value goes_up = stops_rise & (rise_turn <= fall_turn);
  const Value goes_down = stops_fall & (fall_turn <= rise_turn);

  const auto stop_of = [&](Value stops, Value own_turn, Value turn) {
    const Value in_turns = argsort(select(stops, own_turn, scalar(low, INT32_MAX)), 1);
    return take_along(in_turns, 1, binary(prim::Binary::Max, turn - 1, scalar(low, 0)));
  };
  row.order =
      take_along(row.order, 1,
                 select(goes_up, stop_of(stops_fall, fall_turn, rise_turn),
                        select(goes_down, stop_of(stops_rise, rise_turn, fall_turn), index)));

  const auto first = [&](Value flags, Value otherwise) {
    return reduce(prim::Reduce::Min, select(flags, index, otherwise), {1});
  };
  const auto last = [&](Value flags, Value otherwise) {
    return reduce(prim::Reduce::Max, select(flags, index, otherwise), {1});
  };
  return {first((last(goes_up, low + 1) < index) & ~is_above(pivot, row.values()), high),
          last((index < first(goes_down, high)) & ~is_above(row.values(), pivot), low)};
}

}  // namespace

Value quickselect(Value rows, Value place) {
  Builder& builder = rows.builder();
  const Shape column = {rows.size(0), 1};
  const auto pass_on = [&](Value order, Value low, Value high) {
    const Value unfinished = sum(pad(cast(low < high, DType::Int64), 0, 1, 0), {0});
    return Iteration{unfinished > 0, {order, low, high}};
  };
  const Iteration start =
      pass_on(expand(iota(builder, rows.size(1)), rows.shape()), full(place, column, 0),
              expand(integer(builder, rows.size(1) - 1), column));
  const Values end = loop(start, [&](const Values& now) {
    // A finished row has one element left, and a row of two needs only them sorted.
    const Value low = select(now[1] < now[2], now[1], place);
    const Value high = select(now[1] < now[2], now[2], place);
    const Value is_long = low + 1 < high;
    const Value second = select(is_long, low + 1, low);
    Arrangement row{rows, now[0]};
    row.swap(select(is_long, binary(prim::Binary::FloorDiv, low + high, scalar(low, 2)), low),
             second);
    row.sort_pair(second, high);
    row.sort_pair(low, high);
    row.sort_pair(second, low);
    const auto [rise_end, fall_end] = partition(row, low, high);
    row.swap(low, select(is_long, fall_end, low));
    return pass_on(row.order, select(is_long, select(fall_end <= place, rise_end, low), place),
                   select(is_long, select(place <= fall_end, fall_end - 1, high), place));
  });
  return composite(take_along(end[0], 1, expand(place, column)), prim::Quickselect{},
                   {rows, place});
}

}  // namespace taper::aten::tensor
