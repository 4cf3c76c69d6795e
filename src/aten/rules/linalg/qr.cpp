#include "aten/rules/linalg/qr.h"

#include "aten/rules/linalg/families.h"
#include "aten/rules/linalg/stacks.h"
#include "base/check.h"

namespace taper::aten::linalg {
namespace {

/// Reflects the columns of a stack. v is 1 at the step's row, and `tail` below it.
Value reflect_columns(Value stack, const Step& step, Value tail, Value tau) {
  const Value v =
      select(step.is_after(tail, kRows), tail, cast(step.is_at(tail, kRows), tail.dtype()));
  return stack - (v * (tau * sum(v * stack, {kRows})));
}

Values reflect_below_diagonal(const Step& step, const Values& now) {
  const Value rest = now[0];
  const Value column = step.column(rest);
  const Value is_below = step.is_after(rest, kRows);
  const Value head = step.row(column);
  const Value largest_below = reduce(prim::Reduce::Max, select(is_below, abs(column), 0), {kRows});
  const Value is_done = equal(largest_below, 0);

  // In units of the largest element, squares neither overflow nor vanish.
  const Value unit = select(is_done, 1, maximum(largest_below, abs(head)));
  const Value x = select(step.is_before(rest, kRows), 0, column / unit);
  const Value length = sqrt(sum(x * x, {kRows}));
  const Value image = select(head < 0, length, -length);
  const Value gap = step.row(x) - image;
  const Value tau = select(is_done, 0, -gap / image);
  const Value tail = select(is_done, 0, x / gap);

  const Value diagonal = select(is_done, head, image * unit);
  const Value stored = select(is_below, tail, select(step.is_at(rest, kRows), diagonal, column));
  return {select(step.is_after(rest, kColumns), reflect_columns(rest, step, tail, tau),
                 select(step.is_at(rest, kColumns), stored, rest)),
          select(step.is_at(now[1], kRows), tau, now[1])};
}

Values qr(Value a, const std::string& mode) {
  require(mode == "reduced" || mode == "complete" || mode == "r",
          "its mode is '{}', and not 'reduced', 'complete' or 'r'", mode);
  const Reflections q = factor_qr(a);
  const Size count = mode == "complete" ? a.size(-2) : q.taus.size(-1);
  return {mode == "r" ? nothing_like(a) : q.columns(count),
          upper_triangle(slice(q.packed, -2, 0, count))};
}

}  // namespace

Value Reflections::applied_to(Value x, bool transposes) const {
  const Batch batch({packed, x});
  require(!never_equal(packed.size(-2), x.size(-2)) && !always_less(packed.size(-1), taus.size(-1)),
          "the reflections of {} and {} do not suit {}", to_string(packed.node().type),
          to_string(taus.node().type), to_string(x.node().type));
  const Value tails = batch.pack(packed);
  const Value scales = batch.pack_vectors(taus);
  const auto reflect = [&](const Step& step, const Values& now) -> Values {
    return {reflect_columns(now[0], step, step.column(tails), step.row(scales))};
  };
  const Direction direction = transposes ? Direction::Forward : Direction::Backward;
  const Value last = for_each_step(taus.size(-1), direction, {batch.pack(x)}, reflect)[0];
  return batch.applied(transposes ? prim::ApplyFactors::TransposedQ : prim::ApplyFactors::Q,
                       {packed, x, unsqueeze(taus, -2)}, batch.unpack(last));
}

Value Reflections::columns(const Size& count) const {
  require_matrices(packed);
  return applied_to(identity_like(full(packed, {packed.size(-2), count}, 0)));
}

Reflections factor_qr(Value a) {
  const Batch batch({a});
  const Size steps = min(a.size(-2), a.size(-1));
  const Value stack = batch.pack(a);
  const Values last = for_each_step(steps, Direction::Forward, {stack, zero_column(stack, steps)},
                                    reflect_below_diagonal);
  const Values factors = Batch::factors(prim::Factorize::Qr, a,
                                        {batch.unpack(last[0]), batch.unpack_vectors(last[1])});
  return {.packed = factors[0], .taus = factors[1]};
}

void add_qr_rules(Rules& rules) {
  rules.add("linalg_qr", qr);
  rules.add("geqrf", [](Value a) {
    const Reflections q = factor_qr(a);
    return Values{q.packed, q.taus};
  });
  rules.add("linalg_householder_product orgqr", [](Value packed, Value taus) {
    return Reflections{.packed = packed, .taus = taus}.columns(packed.size(-1));
  });
  rules.add("ormqr", [](Value packed, Value taus, Value x, bool left, bool transposes) {
    const Reflections q{.packed = packed, .taus = taus};
    return left ? q.applied_to(x, transposes)
                : transposed(q.applied_to(transposed(x), !transposes));
  });
}

}  // namespace taper::aten::linalg
