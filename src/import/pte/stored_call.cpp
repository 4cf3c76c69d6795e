#include "import/pte/stored_call.h"

#include <algorithm>

namespace taper {
namespace {

/// Which axes `squeeze` drops was settled at export, where a size with a bound of 1 was 1.
Value with_known_ones(Value x, const Dims& bounds) {
  Shape shape = x.shape();
  for (size_t axis = 0; axis < std::min(shape.size(), bounds.size()); ++axis) {
    if (bounds[axis] == 1) shape[axis] = 1;
  }
  return reshape(x, shape);
}

/// A file does not keep the checks by which export knew that `x[i:i + n]` has n elements wherever i
/// is. That shows in its result, which would otherwise have room for the whole axis.
std::optional<Value> as_window(Builder& builder, const std::vector<aten::Argument>& arguments,
                               const Shape& room) {
  const auto* x = arguments[0].as<Value>();
  const auto* start = arguments[2].as<Size>();
  const auto* end = arguments[3].as<Size>();
  if (x == nullptr || start == nullptr || end == nullptr || start->bounds().max != kUnbounded ||
      unpack(builder, arguments[4], aten::As<Size>{}) != 1)
    return std::nullopt;
  const int64_t axis = wrap_axis(unpack(builder, arguments[1], aten::As<int64_t>{}), x->rank());
  const Size length = *end - *start;
  if (std::ssize(room) != x->rank() || room[axis] != length.bounds().max ||
      room[axis].value() >= x->size(axis).bounds().max)
    return std::nullopt;
  return gather(*x, axis, {iota(builder, length) + integer(builder, *start)});
}

}  // namespace

Values apply_stored(Builder& builder, const aten::Operator& op,
                    std::vector<aten::Argument> arguments, const Declared& declared) {
  if (op.functional().base_name() == "squeeze" && arguments[0].as<Value>() != nullptr)
    arguments[0] = {with_known_ones(*arguments[0].as<Value>(), declared.first_argument)};
  Values results = op.apply(builder, arguments, declared.first_result.dtype);
  if (op.functional().name == "slice.Tensor")
    results[0] = as_window(builder, arguments, declared.first_result.shape).value_or(results[0]);
  return results;
}

Origins placed(Origins origins, std::string_view op, int64_t instruction, int64_t debug_handle) {
  Origin first = origins.empty() ? Origin{.op = std::string(op)} : *origins[0];
  first.instruction = instruction;
  first.debug_handle = debug_handle;
  origins.resize(std::max<size_t>(origins.size(), 1));
  origins[0] = std::make_shared<Origin>(std::move(first));
  return origins;
}

}  // namespace taper
