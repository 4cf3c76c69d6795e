// Each form is recognized by building it again from the operands that it seems to have, since a
// builder gives equal nodes the same value. So a form must be one that no other pattern changes.
#include "passes/edge_cases.h"

#include <bit>
#include <cmath>

#include "base/elements.h"
#include "passes/patterns.h"

namespace taper {
namespace {

using prim::Binary;
using prim::Pool;

/// A constant as folding leaves it: with the rank that it broadcasts at.
template <typename T>
Value folded_number(Value like, T number) {
  return like.builder().constant(narrow<T>({number}, like.dtype(), Dims(like.rank(), 1)));
}

Value folded_integer(Value like, int64_t number) { return folded_number(like, number); }

int64_t width_of(DType dtype) { return element_size(dtype) * 8; }

/// A window with a NaN gives NaN, and the position of its last one.
Value pool_with_nan(Value pooled) {
  Builder& builder = pooled.builder();
  const Pool op = *pooled.as<Pool>();
  const Value image = pooled.operand(0);
  const Value flags = cast(is_nan(image), image.dtype());
  const Value has_nan =
      cast(builder.add(Pool{Pool::Max, op.windows, op.ceil}, {flags}), DType::Bool);
  if (op.kind == Pool::Max) return select(has_nan, folded_number<double>(image, NAN), pooled);
  const Value counts = builder.add(prim::CumSum{2}, {flatten(flags, 2, -1)});
  return select(has_nan, builder.add(op, {reshape(counts, image.shape()) * flags}), pooled);
}

Value shift_by_any_amount(Binary::Kind kind, Value x, Value amount) {
  const Value most = folded_integer(x, width_of(x.dtype()) - 1);
  const Value fits = (folded_integer(x, 0) <= amount) & (amount <= most);
  if (kind == Binary::ShiftRight && x.dtype() != DType::UInt8)
    return binary(kind, x, select(fits, amount, most));
  return select(fits, binary(kind, x, amount), folded_integer(x, 0));
}

/// An integer power by squaring, with a step for each of the exponent's low `bits`. A negative
/// exponent leaves 1 and -1 as a positive one does, and makes 0 of any other base.
Value power_by_squaring(Value x, Value exponent, int64_t bits) {
  const Value zero = folded_integer(x, 0);
  const Value one = folded_integer(x, 1);
  const Value base = select(one < abs(select(exponent < zero, x, zero)), zero, x);
  const auto factor = [&](int64_t bit) {
    const Value mask = folded_integer(x, static_cast<int64_t>(uint64_t{1} << bit));
    return select(cast(exponent & mask, DType::Bool), base, one);
  };
  Value power = factor(bits - 1);
  for (int64_t bit = bits - 2; bit >= 0; --bit) power = power * power * factor(bit);
  return power;
}

/// The kernel computes in float64, and converts a result that the dtype cannot hold as it likes.
bool has_exact_kernel(Bounds bases, Bounds exponents, DType dtype) {
  const double largest = std::pow(std::max(-bases.min, bases.max), exponents.max);
  return exponents.min >= 0 && largest < std::min(0x1p53, std::pow(2, width_of(dtype) - 1));
}

bool is_shift(const Primitive& op) {
  return op == Binary{Binary::ShiftLeft} || op == Binary{Binary::ShiftRight};
}

bool finds_maxima(const Graph& graph, const Node& node) {
  return node.op.is<Pool>() && node.op.as<Pool>()->kind <= Pool::ArgMax &&
         is_float(graph[node.operands[0]].type.dtype);
}

/// The value that these operands lead to, one after another, or else where they end.
Value follow(Value x, std::initializer_list<size_t> path) {
  for (const size_t k : path) {
    if (k >= x.node().operands.size()) break;
    x = x.operand(k);
  }
  return x;
}

Rewritten recognize_shift(Value x, Value shift, Value amount) {
  const Binary::Kind kind = shift.as<Binary>()->kind;
  if (shift_by_any_amount(kind, shift.operand(0), amount) != x) return std::nullopt;
  return binary(kind, shift.operand(0), amount);
}

Rewritten recognize_power(Value x) {
  const Value low_bit = follow(x, {1, 0, 0});
  const Value base = follow(x, {1, 1, 2});
  if (!is(low_bit, Binary::And) || splat_value(low_bit.operand(1)) != 1 ||
      low_bit.dtype() != x.dtype() || base.dtype() != x.dtype() ||
      power_by_squaring(base, low_bit.operand(0), width_of(x.dtype())) != x)
    return std::nullopt;
  return binary(Binary::Pow, base, low_bit.operand(0));
}

}  // namespace

bool has_edge_cases(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const DType dtype = node.type.dtype;
  const auto values_of = [&](size_t k) { return bounds_of(graph, node.operands[k]); };
  if (is_shift(node.op)) return values_of(1).min < 0 || values_of(1).max >= width_of(dtype);
  if (node.op == Binary{Binary::Pow} && is_integer(dtype))
    return !has_exact_kernel(values_of(0), values_of(1), dtype);
  return finds_maxima(graph, node) &&
         !graph[behind_views(graph, node.operands[0])].op.is<prim::Dequantize>();
}

Value spell_out_edge_cases(Value x) {
  if (x.as<Pool>() != nullptr) return pool_with_nan(x);
  const Value first = x.operand(0);
  const Value second = x.operand(1);
  if (is_shift(x.node().op)) return shift_by_any_amount(x.as<Binary>()->kind, first, second);
  const Bounds exponents = bounds_of(second);
  if (!second.is_constant() || exponents.min < 0)
    return power_by_squaring(first, second, width_of(x.dtype()));
  return power_by_squaring(first, second, std::bit_width(static_cast<uint64_t>(exponents.max | 1)));
}

Rewritten recognize_edge_cases(Value x, const Uses& /*uses*/) {
  if (is(x, Binary::Mul) && is_integer(x.dtype())) return recognize_power(x);
  if (is(x, Binary::ShiftRight) && x.operand(1).as<prim::Select>() != nullptr)
    return recognize_shift(x, x, follow(x, {1, 1}));
  if (x.as<prim::Select>() == nullptr) return std::nullopt;
  if (is_shift(x.operand(1).node().op)) return recognize_shift(x, x.operand(1), follow(x, {1, 1}));
  const Value pooled = x.operand(2);
  if (!finds_maxima(x.builder().graph(), pooled.node()) || pool_with_nan(pooled) != x)
    return std::nullopt;
  return pooled;
}

}  // namespace taper
