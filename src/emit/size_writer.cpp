#include "emit/size_writer.h"

#include <array>

#include "base/check.h"

namespace taper::emit {

using pte::ValueId;

ValueId SizeWriter::compute(const std::string& op, std::vector<ValueId> arguments,
                            const Origins& origins) {
  const ValueId result = out_.add_value(int64_t{0});
  arguments.push_back(result);
  out_.call(op, std::move(arguments), origins);
  return result;
}

void SizeWriter::read_symbol(ValueId value, const LinearSize& size) {
  if (size.offset != 0)
    value = compute("executorch_prim::sub.Scalar", {value, out_.add_integer(size.offset)}, {});
  if (size.factor != 1)
    value = compute("executorch_prim::floordiv.Scalar", {value, out_.add_integer(size.factor)}, {});
  known_[size.symbol] = value;
}

/// Leaves out an end of the range that the value is `known` to keep to.
void SizeWriter::add_range(ValueId value, Bounds range, Bounds known, std::vector<Order>& orders) {
  if (known.min < range.min) orders.emplace_back(out_.add_integer(range.min), value);
  if (known.max > range.max) orders.emplace_back(value, out_.add_integer(range.max));
}

/// The importer knows each symbol's range, so to it the flag is a constant and the check is
/// nothing.
void SizeWriter::check(const std::vector<Order>& orders, const std::string& message,
                       const Origins& origins) {
  if (orders.empty()) return;
  const ValueId zero = out_.add_integer(0);
  ValueId margin = zero;
  for (const auto& [low, high] : orders) {
    const ValueId gap = compute("executorch_prim::sub.Scalar", {high, low}, origins);
    margin = compute("executorch_prim::sym_min.Scalar", {margin, gap}, origins);
  }
  const ValueId holds = out_.add_value(false);
  out_.call("executorch_prim::eq.Scalar", {margin, zero, holds}, origins);
  const ValueId flag = out_.add_planned({DType::Bool, {1}});
  out_.call("aten::full.out", {list({1}, origins), holds, flag, flag}, origins);
  out_.check(flag, message, origins);
}

void SizeWriter::read_inputs(const std::vector<ValueId>& inputs, const std::vector<Shape>& shapes) {
  std::vector<Order> orders;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (is_fixed(shapes[k])) continue;
    for (int64_t axis = 0; const Size& size : shapes[k]) {
      const ValueId given =
          compute("aten::sym_size.int", {inputs[k], out_.add_integer(axis++)}, {});
      const std::optional<LinearSize> linear = LinearSize::of(size);
      if (linear && !known_.contains(linear->symbol)) {
        read_symbol(given, *linear);
        add_range(given, size.bounds(), {.min = 0}, orders);
        if (linear->factor == 1) continue;
      }
      const ValueId expected = slot(size, {});
      orders.insert(orders.end(), {{given, expected}, {expected, given}});
    }
  }
  check(orders, "the inputs' sizes are not those that the model was exported for", {});
}

void SizeWriter::read_tensor(ValueId tensor, Bounds values, const Size& symbol,
                             const Origins& origins) {
  out_.method().source.unbacked_symbols[out_.now()] = symbol;
  const ValueId value = compute("aten::_local_scalar_dense", {tensor}, origins);
  known_[symbol.symbol_name()] = value;
  std::vector<Order> orders;
  add_range(value, symbol.bounds(), values, orders);
  check(orders,
        fmt::format("the size {} must be {}", to_string(symbol), to_string(symbol.bounds())),
        origins);
}

ValueId SizeWriter::slot(const Size& size, const Origins& origins) {
  if (size.is_fixed()) return out_.add_integer(size.value());
  const std::string text = to_string(size);
  if (const auto known = known_.find(text); known != known_.end()) return known->second;
  require(size.symbol_name().empty(), "nothing gives the size {} a value", text);
  constexpr std::array kNames = {"add", "mul", "floordiv", "sym_min"};
  const Size::Operation last = size.split();
  return known_[text] = compute(fmt::format("executorch_prim::{}.Scalar", kNames.at(last.kind)),
                                {slot(last.left, origins), slot(last.right, origins)}, origins);
}

ValueId SizeWriter::list(const Shape& sizes, const Origins& origins) {
  std::vector<ValueId> items;
  items.reserve(sizes.size());
  for (const Size& size : sizes) items.push_back(slot(size, origins));
  return out_.add_list(items);
}

}  // namespace taper::emit
