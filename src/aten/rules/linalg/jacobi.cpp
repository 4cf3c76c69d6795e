#include "aten/rules/linalg/jacobi.h"

#include "graph/control.h"

namespace taper::aten::linalg {
namespace {

/// Convergence is quadratic, and takes about ten. Only rounding errors could go on for longer.
constexpr int64_t kMostSweeps = 50;

/// A column with one element of each row.
Value elements_at(Value stack, Value columns) {
  const Value rows = iota(stack.builder(), stack.size(kRows));
  return unsqueeze(gather(stack, kRows, {rows, columns}), kColumns);
}

Value diagonal_column(Value stack) {
  return elements_at(stack, iota(stack.builder(), stack.size(kRows)));
}

/// Round k of a sweep pairs the rows whose numbers add up to k, modulo their count. So the pairs
/// of a round are disjoint, and a sweep has each pair once.
class Round {
 public:
  Round(const Step& step, const Size& count)
      : rows_(iota(step.index.builder(), count)),
        partners_(select(step.index < rows_, step.index + size_like(rows_, count), step.index) -
                  rows_) {}

  /// The stack with each row's partner in its place.
  Value exchanged(Value stack) const { return gather(stack, kRows, {partners_}); }
  /// The element of each row in its partner's column.
  Value coupling(Value stack) const { return elements_at(stack, partners_); }
  Value is_coupling(Value stack) const {
    return equal(numbers_along(stack, kColumns), cast(as_column(partners_), stack.dtype()));
  }

  /// For each row, the tangent of the least angle that makes its pair's symmetric 2 x 2 matrix
  /// diagonal, or 0 if that is not needed. Both rows take the first one's, to agree exactly.
  Value tangents(Value diagonal, Value coupling, Value is_needed) const {
    const Value cotangent = (exchanged(diagonal) - diagonal) / (coupling * 2);
    const Value size = abs(cotangent);
    // The minimum takes over where the square overflows.
    const Value tangent = 1 / (size + minimum(sqrt((size * size) + 1), size + 1));
    const Value first = select(is_needed & as_column(rows_ < partners_),
                               select(cotangent < 0, -tangent, tangent), 0);
    return first - exchanged(first);
  }

  /// Rutishauser's form, in which a small rotation leaves lengths unbiased.
  Value rotated(Value stack, Value tangents) const {
    const Value secant = sqrt((tangents * tangents) + 1);
    return stack - ((tangents / secant) * (exchanged(stack) + ((tangents / (secant + 1)) * stack)));
  }

 private:
  static Value as_column(Value vector) { return along_axis(vector, kRows, 4); }

  Value rows_;
  Value partners_;
};

struct RoundResult {
  Value stack;
  Value tangents;
};

/// Sweeps until no pair of any matrix needs a rotation. One that is finished no longer changes, so
/// its result does not depend on the rest of the batch.
Rotated sweep_until_settled(Value stack, bool wants_rotation,
                            RoundResult (*play)(const Round&, Value)) {
  const Size count = stack.size(kRows);
  const auto play_round = [&](const Step& step, const Values& now) {
    const Round round(step, count);
    const RoundResult result = play(round, now[1]);
    Values next = {now[0] + abs(result.tangents), result.stack};
    if (wants_rotation) next.push_back(round.rotated(now[2], result.tangents));
    return next;
  };
  const Value none = integer(stack.builder(), 0);
  Values start = {none, stack};
  if (wants_rotation) {
    const Value ones =
        equal(numbers_along(stack, kRows), transpose(numbers_along(stack, kRows), kRows, kColumns));
    start.push_back(expand(cast(ones, stack.dtype()), tensor::resized(stack, kColumns, count)));
  }
  const Values last = loop({size_like(none, count) > 1, start}, [&](const Values& now) {
    Values state = now;
    state[0] = zero_column(stack, count);
    state = for_each_step(count, Direction::Forward, state, play_round);
    const Value has_moved = tensor::any(state[0] > 0, {0, 1, 2, 3});
    state[0] = now[0] + 1;
    return Iteration{has_moved & (state[0] < kMostSweeps), state};
  });
  return {.stack = last[1], .rotation = wants_rotation ? std::optional(last[2]) : std::nullopt};
}

RoundResult rotate_one_side(const Round& round, Value stack) {
  const double epsilon = epsilon_of(stack);
  const Value squares = sum(stack * stack, {kColumns});
  const Value products = sum(stack * round.exchanged(stack), {kColumns});
  const Value lengths = sqrt(squares);
  const Value others = round.exchanged(lengths);
  const Value tolerance = (sqrt(size_like(stack, stack.size(kRows))) + 1) * epsilon;
  // A row that depends on the others only ever shrinks, and is left once it is far below rounding.
  const Value is_needed = (lengths * others * tolerance < abs(products)) &
                          (minimum(lengths, others) > epsilon * epsilon);
  const Value tangents = round.tangents(squares, products, is_needed);
  return {.stack = round.rotated(stack, tangents), .tangents = tangents};
}

RoundResult rotate_both_sides(const Round& round, Value stack) {
  const double epsilon = epsilon_of(stack);
  const Value diagonal = diagonal_column(stack);
  const Value coupling = round.coupling(stack);
  const Value roots = sqrt(abs(diagonal));
  const Value is_needed = ((roots * round.exchanged(roots)) + epsilon) * epsilon < abs(coupling);
  const Value tangents = round.tangents(diagonal, coupling, is_needed);
  const Value rotated =
      round.rotated(transpose(round.rotated(stack, tangents), kRows, kColumns), tangents);
  // Each pair's own elements are known better than the rotations compute them.
  const Value is_diagonal = equal(numbers_along(stack, kRows), numbers_along(stack, kColumns));
  return {.stack = select(is_diagonal, diagonal - (tangents * coupling),
                          select(round.is_coupling(stack), 0, rotated)),
          .tangents = tangents};
}

}  // namespace

Rotated orthogonalize_rows(Value stack, bool wants_rotation) {
  return sweep_until_settled(stack, wants_rotation, rotate_one_side);
}

Rotated diagonalize(Value stack, bool wants_rotation) {
  Rotated result = sweep_until_settled(stack, wants_rotation, rotate_both_sides);
  result.stack = diagonal_column(result.stack);
  return result;
}

}  // namespace taper::aten::linalg
