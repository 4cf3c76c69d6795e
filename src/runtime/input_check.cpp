#include "runtime/input_check.h"

#include "base/check.h"
#include "base/elements.h"
#include "base/integers.h"

namespace taper {
namespace {

const TensorType& type_of(const Method& method, size_t input) {
  return method.graph[method.graph.inputs[input]].type;
}

void check_count(const Method& method, size_t given) {
  const std::vector<Parameter>& parameters = method.interface.parameters;
  if (given == parameters.size()) return;
  std::string list;
  for (size_t k = 0; k < parameters.size(); ++k)
    list += fmt::format("\n  {}: {}", parameters[k].name, to_string(type_of(method, k)));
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

Bindings check_inputs(const Method& method, std::span<const TensorView> inputs) {
  check_count(method, inputs.size());
  Bindings bindings;
  std::map<std::string, std::string> sources;

  for (size_t k = 0; k < inputs.size(); ++k) {
    const Parameter& parameter = method.interface.parameters[k];
    const TensorType& expected = type_of(method, k);
    const TensorView& given = inputs[k];
    const auto reject = [&](const std::string& detail) {
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("input {} ('{}') is {}, but {} is expected{}", k, parameter.name,
                              describe(given), to_string(expected), detail),
                  "", help_for(given, expected));
    };
    // A baked number is only compared, so any dtype will do.
    if ((given.dtype() != expected.dtype && !parameter.baked_value) ||
        given.shape().size() != expected.shape.size())
      reject("");
    for (size_t axis = 0; axis < expected.shape.size(); ++axis) {
      const Size& size = expected.shape[axis];
      const int64_t actual = given.shape()[axis];
      const std::optional<LinearSize> linear = LinearSize::of(size);
      if (!linear) {
        if (size != actual)
          reject(is_fixed(expected.shape) ? "" : fmt::format(": dimension {} is fixed", axis));
        continue;
      }
      const std::string& symbol = linear->symbol;
      if (const Size known = size.substitute(bindings); known.is_fixed() && known != actual) {
        reject(fmt::format(", with {} = {}: dimension {} must agree with {}", to_string(size),
                           to_string(known), axis, sources[symbol]));
      }
      const int64_t value = floor_div(actual - linear->offset, linear->factor);
      if (!linear->bounds.contains(value) || (value * linear->factor) + linear->offset != actual) {
        reject(fmt::format(", with {} {}: dimension {} is {}", symbol, to_string(linear->bounds),
                           axis, actual));
      }
      bindings.emplace(symbol, value);
      sources.emplace(symbol, fmt::format("dimension {} of '{}'", axis, parameter.name));
    }
  }
  return bindings;
}

void check_baked_values(const Method& method, std::span<const TensorView> inputs) {
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Parameter& parameter = method.interface.parameters[k];
    if (!parameter.baked_value) continue;
    const double given = number_in(inputs[k]);
    const double baked = number_in(*parameter.baked_value);
    if (given != baked &&
        !(inputs[k].dtype() == DType::Float32 && given == static_cast<float>(baked))) {
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("input {} ('{}') is {}, but export fixed it at {}", k, parameter.name,
                              given, baked),
                  "", "export again with that value, or pass it to the model as a tensor");
    }
  }
}

}  // namespace taper
