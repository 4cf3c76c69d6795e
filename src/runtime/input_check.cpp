#include "runtime/input_check.h"

#include <algorithm>

#include "base/check.h"
#include "base/elements.h"
#include "base/encodings.h"
#include "base/integers.h"

namespace taper {
namespace {

void check_count(const Method& method, size_t given) {
  const std::vector<Parameter>& parameters = method.interface.parameters;
  if (given == parameters.size()) return;
  std::string list;
  for (int64_t k = 0; k < std::ssize(parameters); ++k)
    list += fmt::format("\n  {}: {}", parameters[k].name, to_string(method.input_type(k)));
  fail(ErrorKind::InvalidArgument, "got {} input{}, but '{}' takes {}{}{}", given,
       given == 1 ? "" : "s", method.name, parameters.size(), list.empty() ? "" : ":", list);
}

/// Advice for the two commonest mistakes.
std::string help_for(const TensorView& given, const TensorType& expected) {
  Shape batched = to_shape(given.shape());
  batched.insert(batched.begin(), 1);
  if (batched == expected.shape) return "add a batch dimension of size 1 in front";
  if (given.dtype() != expected.dtype && to_shape(given.shape()) == expected.shape)
    return fmt::format("convert it to {}", to_string(expected.dtype));
  return "";
}

double number_in(const TensorView& scalar) {
  double number = 0;
  load_elements<double>(scalar.dtype(), scalar.data(), 0, 1, {&number, 1});
  return number;
}

}  // namespace

InputChecker::InputChecker(const Method& method, Bindings& sizes) : method_(method) {
  for (size_t input = 0; input < method.interface.parameters.size(); ++input) {
    const Shape& shape = types_.emplace_back(method.input_type(std::ssize(types_))).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<LinearSize> linear = LinearSize::of(shape[axis]);
      if (!linear) continue;
      Size* value = &sizes[linear->symbol];
      const size_t first = std::ranges::find(axes_, value, &DynamicAxis::value) - axes_.begin();
      axes_.push_back({input, axis, *linear, value, first});
    }
  }
}

void InputChecker::check(std::span<const TensorView> inputs) const {
  check_count(method_, inputs.size());
  auto dynamic = axes_.begin();
  for (size_t input = 0; input < inputs.size(); ++input) {
    const TensorView& given = inputs[input];
    check_type(input, given);
    const Shape& expected = types_[input].shape;
    for (size_t axis = 0; axis < expected.size(); ++axis) {
      if (dynamic != axes_.end() && dynamic->input == input && dynamic->axis == axis) {
        bind(*dynamic++, given);
      } else if (expected[axis] != given.shape()[axis]) {
        reject(input, given,
               is_fixed(expected) ? "" : fmt::format(": dimension {} is fixed", axis));
      }
    }
    check_baked_value(input, given);
  }
}

void InputChecker::check_type(size_t input, const TensorView& given) const {
  const TensorType& expected = types_[input];
  // A baked number is only compared, so any plain dtype will do.
  const bool is_baked =
      method_.interface.parameters[input].baked_value.has_value() && !is_encoded(given.dtype());
  if ((given.dtype() != expected.dtype && !is_baked) ||
      given.shape().size() != expected.shape.size())
    reject(input, given, "");
}

void InputChecker::bind(const DynamicAxis& own, const TensorView& given) const {
  const auto& [symbol, bounds, factor, offset] = own.size;
  const int64_t actual = given.shape()[own.axis];
  if (const DynamicAxis& first = axes_[own.first]; &first != &own) {
    if (const Size known = (*own.value * factor) + offset; known != actual) {
      reject(own.input, given,
             fmt::format(", with {} = {}: dimension {} must agree with dimension {} of '{}'",
                         to_string(own.size.size()), to_string(known), own.axis, first.axis,
                         method_.interface.parameters[first.input].name));
    }
  }
  const int64_t value = floor_div(actual - offset, factor);
  if (!bounds.contains(value) || (value * factor) + offset != actual) {
    reject(own.input, given,
           fmt::format(", with {} {}: dimension {} is {}", symbol, to_string(bounds), own.axis,
                       actual));
  }
  *own.value = value;
}

void InputChecker::check_baked_value(size_t input, const TensorView& given) const {
  const Parameter& parameter = method_.interface.parameters[input];
  if (!parameter.baked_value) return;
  const double number = number_in(given);
  const double baked = number_in(*parameter.baked_value);
  if (number == baked || (given.dtype() == DType::Float32 && number == static_cast<float>(baked)))
    return;
  throw Error(ErrorKind::InvalidArgument,
              fmt::format("input {} ('{}') is {}, but export fixed it at {}", input, parameter.name,
                          number, baked),
              "", "export again with that value, or pass it to the model as a tensor");
}

void InputChecker::reject(size_t input, const TensorView& given, const std::string& detail) const {
  const TensorType& expected = types_[input];
  throw Error(ErrorKind::InvalidArgument,
              fmt::format("input {} ('{}') is {}, but {} is expected{}", input,
                          method_.interface.parameters[input].name, describe(given),
                          to_string(expected), detail),
              "", help_for(given, expected));
}

}  // namespace taper
