#include "aten/argument.h"

#include <array>
#include <string>

#include "base/check.h"
#include "base/elements.h"
#include "base/encodings.h"
#include "graph/evaluate.h"

namespace taper::aten {
namespace {

/// libc++ 19 has no `from_chars` for floats, and `stod` expects the locale's decimal point. So the
/// point is moved into the exponent.
Argument parse_number(const std::string& text) {
  if (text.find_first_of(".e") == std::string::npos) return {Size(std::stoll(text))};
  const size_t mark = text.find('e');
  int exponent = mark != std::string::npos ? std::stoi(text.substr(mark + 1)) : 0;
  std::string digits = text.substr(0, mark);
  if (const size_t point = digits.find('.'); point != std::string::npos)
    exponent -= static_cast<int>(digits.erase(point, 1).size() - point);
  return {std::stod(fmt::format("{}e{}", digits, exponent))};
}

Argument parse_literal(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return {text == "True"};
  if (text.starts_with('"')) return {std::string(text.substr(1, text.size() - 2))};
  if (text.starts_with('[')) {
    std::vector<Argument> items;
    for (size_t start = 1; start < text.size() - 1;) {
      const size_t end = text.find_first_of(",]", start);
      items.push_back(parse_literal(text.substr(start, end - start)));
      start = end + 2;
    }
    return {std::move(items)};
  }
  return parse_number(std::string(text));
}

template <typename T>
const T& expect(const Argument& argument, std::string_view wanted) {
  static constexpr std::array kKinds = {"None",
                                        "a tensor",
                                        "a bool",
                                        "an integer",
                                        "a float",
                                        "text",
                                        "a dtype",
                                        "a list",
                                        "a number that varies",
                                        "a complex tensor",
                                        "a complex number",
                                        "a tensor of uint16, uint32 or float8"};
  const T* value = argument.as<T>();
  if (value == nullptr) {
    const bool is_valid = argument.as<Number>() != nullptr || argument.as<Complex>() != nullptr ||
                          argument.as<std::complex<double>>() != nullptr ||
                          argument.as<Bits>() != nullptr;
    fail(is_valid ? ErrorKind::Unsupported : ErrorKind::InvalidFile,
         "an argument is {}, where {} is expected", kKinds.at(argument.value.index()), wanted);
  }
  return *value;
}

/// A lower group of operands decides only if its category (bool, integer, float) is higher.
std::optional<DType> combine_groups(std::optional<DType> higher, std::optional<DType> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  const bool lower_decides = *higher == DType::Bool || (!is_float(*higher) && is_float(*lower));
  return lower_decides ? lower : higher;
}

}  // namespace

Argument real_tensor(Value held, DType dtype) {
  if (is_encoded_as_bits(dtype)) return {Bits{held, dtype}};
  return {held};
}

Value held_value(Builder& builder, const Argument& argument) {
  if (const auto* tensor = argument.as<Complex>()) return tensor->pairs;
  if (const auto* tensor = argument.as<Bits>()) return tensor->bits;
  return unpack(builder, argument, As<Value>{});
}

Argument default_argument(const Formal& formal) {
  if (!formal.default_value) invalid("the argument '{}' is missing", formal.name);
  return parse_literal(*formal.default_value);
}

double Operand::number() const {
  const std::optional<double> number = splat_value(value);
  if (!number) unsupported("a number varies, where only a fixed one is supported");
  return *number;
}

Argument number_in(Value scalar, Bounds bounds, const std::string& name) {
  if (is_integer(scalar.dtype())) return {to_size(scalar, bounds, name)};
  scalar = cast(reshape(scalar, {}), is_float(scalar.dtype()) ? DType::Float64 : DType::Bool);
  if (!scalar.is_constant()) return {Number{scalar}};
  const double number = widen<double>(evaluate_constant(scalar.builder().graph(), scalar.id()))[0];
  return is_float(scalar.dtype()) ? Argument{number} : Argument{number != 0};
}

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

DType result_type(const std::vector<Operand>& operands) {
  std::optional<DType> tensors;
  std::optional<DType> rank_zero;
  std::optional<DType> numbers;
  for (const Operand& operand : operands) {
    std::optional<DType>* group = operand.value.rank() == 0 ? &rank_zero : &tensors;
    DType dtype = operand.value.dtype();
    if (operand.is_number) {
      group = &numbers;
      if (is_float(dtype)) dtype = DType::Float32;
    }
    *group = promote_types(group->value_or(dtype), dtype);
  }
  return combine_groups(tensors, combine_groups(rank_zero, numbers)).value_or(DType::Float32);
}

DType float_type(DType dtype) { return is_float(dtype) ? dtype : DType::Float32; }

Value unpack(Builder& builder, const Argument& argument, As<Value> /*type*/) {
  return unpack(builder, argument, As<Operand>{}).value;
}

Operand unpack(Builder& builder, const Argument& argument, As<Operand> /*type*/) {
  if (const auto* size = argument.as<Size>()) return {integer(builder, *size), true};
  if (const auto* number = argument.as<double>())
    return {builder.constant(narrow<double>({*number}, DType::Float64, {})), true};
  if (const auto* flag = argument.as<bool>())
    return {builder.constant(narrow<int64_t>({*flag ? 1 : 0}, DType::Bool, {})), true};
  if (const auto* number = argument.as<Number>()) return {number->value, true};
  return expect<Value>(argument, "a tensor or a number");
}

bool unpack(Builder& /*builder*/, const Argument& argument, As<bool> /*type*/) {
  if (const auto* size = argument.as<Size>()) return size->value() != 0;
  return expect<bool>(argument, "a bool");
}

Size unpack(Builder& /*builder*/, const Argument& argument, As<Size> /*type*/) {
  if (const auto* flag = argument.as<bool>()) return *flag ? 1 : 0;
  if (const auto* number = argument.as<Number>();
      number != nullptr && number->value.dtype() == DType::Bool)
    return to_size(number->value);
  return expect<Size>(argument, "an integer");
}

int64_t unpack(Builder& builder, const Argument& argument, As<int64_t> /*type*/) {
  return unpack(builder, argument, As<Size>{}).value();
}

double unpack(Builder& builder, const Argument& argument, As<double> /*type*/) {
  if (const auto* number = argument.as<double>()) return *number;
  if (argument.as<Number>() != nullptr) return unpack(builder, argument, As<Operand>{}).number();
  return static_cast<double>(unpack(builder, argument, As<int64_t>{}));
}

std::string unpack(Builder& /*builder*/, const Argument& argument, As<std::string> /*type*/) {
  return expect<std::string>(argument, "text");
}

DType unpack(Builder& /*builder*/, const Argument& argument, As<DType> /*type*/) {
  return expect<DType>(argument, "a dtype");
}

NewShape unpack(Builder& builder, const Argument& argument, As<NewShape> /*type*/) {
  return {&builder, unpack(builder, argument, As<Shape>{})};
}

const std::vector<Argument>& items_of(const Argument& list) {
  return expect<std::vector<Argument>>(list, "a list");
}

}  // namespace taper::aten
