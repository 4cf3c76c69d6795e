// Puts back together the sums and norms that a writer took apart to keep them accurate.
#include "passes/long_sums.h"
#include "passes/patterns.h"

namespace taper {
namespace {

using prim::Reduce;

/// Whether the value is the mean or the first element of each row of x.
bool is_center_of(Value center, Value x) {
  const int64_t last = x.rank() - 1;
  const Primitive& op = center.node().op;
  return (op == Reduce{Reduce::Mean, {last}} || op == prim::Slice{last, 0, 1, 1}) &&
         center.operand(0) == x;
}

/// Whether x is the mean of each row of an image, as a pool.
bool pools_whole_rows(Value x) {
  const auto* pool = x.as<prim::Pool>();
  if (pool == nullptr || pool->kind < prim::Pool::Mean || x.rank() != 4) return false;
  const prim::Window& along = pool->windows[1];
  return pool->windows[0] == prim::Window{} && x.operand(0).size(3) == along.size &&
         along.pad_before + along.pad_after == 0;
}

}  // namespace

/// A layer norm ignores what is subtracted from a whole row, and is the RMS norm of a centered one.
/// Only long rows are written so. In short ones the subtraction is the model's own safeguard.
Rewritten recognize_centered_norm(Value x, const Uses& /*uses*/) {
  const auto* norm = x.as<prim::Norm>();
  if (norm == nullptr || !is(x.operand(0), prim::Binary::Sub) ||
      most_terms(x.builder().graph(), x.id()) <= kShortSum)
    return std::nullopt;
  const Value rows = x.operand(0).operand(0);
  const Value center = x.operand(0).operand(1);
  if (!is_center_of(center, rows) || (!norm->centered && center.as<Reduce>() == nullptr))
    return std::nullopt;
  return x.builder().add(prim::Norm{true, norm->epsilon}, {rows, x.operand(1), x.operand(2)});
}

/// A sum or a mean along one axis, and then along those just before it.
Rewritten merge_sums(Value x, const Uses& uses) {
  const auto* outer = x.as<Reduce>();
  if (outer == nullptr || outer->kind > Reduce::Mean || !uses.is_single(x.operand(0)))
    return std::nullopt;
  const Value inner = x.operand(0);
  if (*outer == Reduce{Reduce::Mean, {2, 3}} && pools_whole_rows(inner))
    return mean(inner.operand(0), outer->axes);
  Dims axes = outer->axes;
  axes.push_back(axes.back() + 1);
  if (inner.node().op != Reduce{outer->kind, {axes.back()}}) return std::nullopt;
  return reduce(outer->kind, inner.operand(0), axes);
}

}  // namespace taper
