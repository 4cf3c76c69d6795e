#include "aten/numbers.h"

#include <cmath>
#include <map>
#include <numbers>

#include "base/check.h"

namespace taper::aten {
namespace {

using prim::Binary;
using prim::Unary;

struct Call {
  Builder& builder;
  const std::vector<Argument>& arguments;

  /// Null unless the argument is an integer.
  const Size* size(size_t index) const { return arguments[index].as<Size>(); }
  bool has_sizes() const { return size(0) != nullptr && size(1) != nullptr; }
  Value value(size_t index) const { return unpack(builder, arguments[index], As<Value>{}); }
  Value real(size_t index) const { return cast(value(index), DType::Float64); }
  Call with(const std::vector<Argument>& others) const { return {builder, others}; }

  /// On tensors, in float64 if either is a float, and else in int64.
  Argument compute(Binary::Kind kind) const {
    const bool is_logic = kind >= Binary::And && kind <= Binary::Xor;
    const DType dtype = promote_types(promote_types(value(0).dtype(), value(1).dtype()),
                                      is_logic ? DType::Bool : DType::Int64);
    return number_in(binary(kind, cast(value(0), dtype), cast(value(1), dtype)));
  }
};

Argument add(const Call& call) {
  return call.has_sizes() ? Argument{*call.size(0) + *call.size(1)} : call.compute(Binary::Add);
}

Argument subtract(const Call& call) {
  return call.has_sizes() ? Argument{*call.size(0) - *call.size(1)} : call.compute(Binary::Sub);
}

Argument multiply(const Call& call) {
  return call.has_sizes() ? Argument{*call.size(0) * *call.size(1)} : call.compute(Binary::Mul);
}

bool divides_sizes(const Call& call) { return call.has_sizes() && call.size(1)->bounds().min >= 0; }

Argument floor_divide(const Call& call) {
  if (!divides_sizes(call)) return call.compute(Binary::FloorDiv);
  return {floor_div(*call.size(0), *call.size(1))};
}

Argument modulo(const Call& call) {
  if (!divides_sizes(call)) return call.compute(Binary::Mod);
  const Size& divisor = *call.size(1);
  const Size rest = *call.size(0) - (floor_div(*call.size(0), divisor) * divisor);
  // The clamp changes no value, but gives the size its true bounds.
  return {rest.is_fixed() ? rest : min(max(rest, 0), divisor - 1)};
}

Argument power(const Call& call) {
  constexpr Bounds kSmall = {0, 8};
  if (call.has_sizes() && call.size(1)->is_fixed() && kSmall.contains(call.size(1)->value()))
    return {element_count(Shape(call.size(1)->value(), *call.size(0)))};
  if (call.has_sizes() && call.size(1)->bounds().min >= 0) return call.compute(Binary::Pow);
  return number_in(binary(Binary::Pow, call.real(0), call.real(1)));
}

Argument negate(const Call& call) {
  return call.size(0) != nullptr ? Argument{-*call.size(0)} : number_in(-call.real(0));
}

Argument larger(const Call& call) {
  return call.has_sizes() ? Argument{max(*call.size(0), *call.size(1))} : call.compute(Binary::Max);
}

Argument smaller(const Call& call) {
  return call.has_sizes() ? Argument{min(*call.size(0), *call.size(1))} : call.compute(Binary::Min);
}

Argument logical_not(const Call& call) { return number_in(~cast(call.value(0), DType::Bool)); }

Argument less(const Call& call) {
  if (call.has_sizes() && always_less(*call.size(0), *call.size(1))) return {true};
  if (call.has_sizes() && (*call.size(0) - *call.size(1)).bounds().min >= 0) return {false};
  return call.compute(Binary::Less);
}

Argument less_or_equal(const Call& call) {
  if (!call.has_sizes()) return call.compute(Binary::LessEqual);
  return logical_not(call.with({less(call.with({call.arguments[1], call.arguments[0]}))}));
}

Argument equals(const Call& call) {
  if (call.has_sizes() && *call.size(0) == *call.size(1)) return {true};
  if (call.has_sizes() && never_equal(*call.size(0), *call.size(1))) return {false};
  return call.compute(Binary::Equal);
}

template <Argument (*kCompare)(const Call&)>
Argument swapped(const Call& call) {
  return kCompare(call.with({call.arguments[1], call.arguments[0]}));
}

template <Binary::Kind kKind>
Argument on_tensors(const Call& call) {
  return call.compute(kKind);
}

template <Unary::Kind kKind>
Argument to_integer(const Call& call) {
  if (call.size(0) != nullptr) return call.arguments[0];
  return number_in(cast(unary(kKind, call.real(0)), DType::Int64));
}

template <Unary::Kind kKind>
Argument on_reals(const Call& call) {
  return number_in(unary(kKind, call.real(0)));
}

/// Exact at the powers of two, where its floor or ceiling is wanted.
Argument binary_logarithm(const Call& call) {
  const Value x = call.real(0);
  const Value estimate = log(x) / std::numbers::ln2;
  const Value whole = unary(Unary::Round, estimate);
  return number_in(select(equal(binary(Binary::Pow, scalar(x, 2), whole), x), whole, estimate));
}

/// What rounding takes from a * b, by Dekker's exact product.
Value product_error(Value a, Value b) {
  const auto upper_half = [](Value x) {
    const Value spread = x * (0x1p27 + 1);
    return spread - (spread - x);
  };
  const Value a_high = upper_half(a);
  const Value b_high = upper_half(b);
  const Value a_low = a - a_high;
  const Value b_low = b - b_high;
  return ((a_high * b_high) - (a * b)) + (a_high * b_low) + (a_low * b_high) + (a_low * b_low);
}

/// Python goes by a float's exact value: 0.15 is just under a tie, though 0.15 * 10 is 1.5.
Argument round_to_digits(const Call& call) {
  constexpr int64_t kMostDigits = 22;  // Higher powers of ten are not exact.
  const int64_t digits = unpack(call.builder, call.arguments[1], As<int64_t>{});
  if (digits < -kMostDigits || digits > kMostDigits)
    unsupported("rounding to {} digits is not supported", digits);
  if (call.size(0) != nullptr && digits >= 0) return call.arguments[0];
  const Value x = call.real(0);
  const Value unit = scalar(x, std::pow(10.0, static_cast<double>(std::abs(digits))));
  const Value scaled = digits < 0 ? x / unit : x * unit;
  const Value excess =
      digits < 0 ? x - (scaled * unit) - product_error(scaled, unit) : product_error(x, unit);
  const Value is_false_tie = equal(scaled - floor(scaled), 0.5) & ~equal(excess, 0);
  const Value whole = select(is_false_tie, select(excess < 0, floor(scaled), ceil(scaled)),
                             unary(Unary::Round, scaled));
  const Value rounded = digits < 0 ? whole * unit : whole / unit;
  return number_in(call.size(0) != nullptr ? cast(rounded, DType::Int64) : rounded);
}

Argument choose(const Call& call) {
  if (const bool* flag = call.arguments[0].as<bool>()) return call.arguments[*flag ? 1 : 2];
  const DType dtype = promote_types(call.value(1).dtype(), call.value(2).dtype());
  return number_in(select(cast(call.value(0), DType::Bool), cast(call.value(1), dtype),
                          cast(call.value(2), dtype)));
}

Argument sum_of_list(const Call& call) {
  Argument total = {Size(0)};
  for (const Argument& term : items_of(call.arguments[0])) total = add(call.with({total, term}));
  return total;
}

struct Entry {
  size_t arity;
  Argument (*function)(const Call&);
};

const std::map<std::string_view, Entry>& operators() {
  static const std::map<std::string_view, Entry> table = {
      {"add", {2, add}},
      {"sub", {2, subtract}},
      {"mul", {2, multiply}},
      {"truediv", {2, [](const Call& call) { return number_in(call.real(0) / call.real(1)); }}},
      {"floordiv", {2, floor_divide}},
      {"mod", {2, modulo}},
      {"pow", {2, power}},
      {"neg", {1, negate}},
      {"pos", {1, [](const Call& call) { return call.arguments[0]; }}},
      {"abs",
       {1, [](const Call& call) { return larger(call.with({call.arguments[0], negate(call)})); }}},
      {"sym_max", {2, larger}},
      {"sym_min", {2, smaller}},
      {"sym_sum", {1, sum_of_list}},

      {"eq", {2, equals}},
      {"ne", {2, [](const Call& call) { return logical_not(call.with({equals(call)})); }}},
      {"lt", {2, less}},
      {"le", {2, less_or_equal}},
      {"gt", {2, swapped<less>}},
      {"ge", {2, swapped<less_or_equal>}},
      {"sym_not", {1, logical_not}},
      {"not_", {1, logical_not}},
      {"sym_ite", {3, choose}},
      {"and_", {2, on_tensors<Binary::And>}},
      {"or_", {2, on_tensors<Binary::Or>}},
      {"xor", {2, on_tensors<Binary::Xor>}},
      {"lshift", {2, on_tensors<Binary::ShiftLeft>}},
      {"rshift", {2, on_tensors<Binary::ShiftRight>}},

      {"sym_float", {1, [](const Call& call) { return number_in(call.real(0)); }}},
      {"sym_int", {1, to_integer<Unary::Trunc>}},
      {"trunc", {1, to_integer<Unary::Trunc>}},
      {"floor", {1, to_integer<Unary::Floor>}},
      {"ceil", {1, to_integer<Unary::Ceil>}},
      {"round", {1, to_integer<Unary::Round>}},
      {"sqrt", {1, on_reals<Unary::Sqrt>}},
      {"sym_sqrt", {1, on_reals<Unary::Sqrt>}},
      {"_sym_sqrt", {1, on_reals<Unary::Sqrt>}},
      {"round_to_digits", {2, round_to_digits}},
      {"trunc_to_float", {1, on_reals<Unary::Trunc>}},
      {"log2", {1, binary_logarithm}},
      {"exp", {1, on_reals<Unary::Exp>}},
      {"log", {1, on_reals<Unary::Log>}},
      {"sin", {1, on_reals<Unary::Sin>}},
      {"cos", {1, on_reals<Unary::Cos>}},
      {"tan", {1, on_reals<Unary::Tan>}},
      {"asin", {1, on_reals<Unary::Asin>}},
      {"acos", {1, on_reals<Unary::Acos>}},
      {"atan", {1, on_reals<Unary::Atan>}},
      {"sinh", {1, on_reals<Unary::Sinh>}},
      {"cosh", {1, on_reals<Unary::Cosh>}},
      {"tanh", {1, on_reals<Unary::Tanh>}},
      {"asinh", {1, on_reals<Unary::Asinh>}},
  };
  return table;
}

}  // namespace

bool is_python_operator(std::string_view name) { return operators().contains(name); }

Argument python_operator(Builder& builder, std::string_view name,
                         const std::vector<Argument>& arguments) {
  const auto found = operators().find(name);
  if (found == operators().end() || found->second.arity != arguments.size())
    unsupported("Python's {} of {} numbers is not supported", name, arguments.size());
  Argument result = found->second.function({builder, arguments});
  require(result.as<std::vector<Argument>>() == nullptr, "{} gives a list, not a number", name);
  return result;
}

}  // namespace taper::aten
