#include "backends/portable/size_writer.h"

#include <array>

#include "base/check.h"

namespace taper::portable {

using pte::ValueId;

ValueId SizeWriter::compute(const std::string& op, std::vector<ValueId> arguments,
                            const Origins& origins) {
  const ValueId result = out_.add_value(int64_t{0});
  arguments.push_back(result);
  out_.call(op, std::move(arguments), origins);
  return result;
}

void SizeWriter::read_input(ValueId input, int64_t axis, const LinearSize& size) {
  if (known_.contains(size.symbol)) return;
  ValueId value = compute("aten::sym_size.int", {input, out_.add_integer(axis)}, {});
  if (size.offset != 0)
    value = compute("executorch_prim::sub.Scalar", {value, out_.add_integer(size.offset)}, {});
  if (size.factor != 1)
    value = compute("executorch_prim::floordiv.Scalar", {value, out_.add_integer(size.factor)}, {});
  known_[size.symbol] = value;
}

void SizeWriter::read_tensor(ValueId tensor, const Size& symbol, const Origins& origins) {
  out_.method().source.measured_symbols[out_.now()] = symbol;
  known_[symbol.symbol_name()] = compute("aten::_local_scalar_dense", {tensor}, origins);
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

}  // namespace taper::portable
