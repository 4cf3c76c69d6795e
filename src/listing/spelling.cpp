#include "listing/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/integers.h"
#include "base/layout.h"
#include "formats/pte.h"

namespace taper::listing {
namespace {

struct KnownType {
  std::string_view name;
  int64_t bytes;
  bool is_readable = false;
};

/// In the order of their codes.
constexpr auto kElementTypes = std::to_array<KnownType>({
    {"uint8", 1, true},
    {"int8", 1, true},
    {"int16", 2, true},
    {"int32", 4, true},
    {"int64", 8, true},
    {"float16", 2, true},
    {"float32", 4, true},
    {"float64", 8, true},
    {"complex32", 4, true},
    {"complex64", 8, true},
    {"complex128", 16, true},
    {"bool", 1, true},
    {"qint8", 1},
    {"quint8", 1},
    {"qint32", 4},
    {"bfloat16", 2, true},
    {"quint4x2", 1},
    {"quint2x4", 1},
    {"bits1x8", 1},
    {"bits2x4", 1},
    {"bits4x2", 1},
    {"bits8", 1},
    {"bits16", 2},
    {"float8_e5m2", 1},
    {"float8_e4m3fn", 1},
    {"float8_e5m2fnuz", 1},
    {"float8_e4m3fnuz", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
});

}  // namespace

ElementType element_type(int64_t code) {
  if (code < 0 || code >= std::ssize(kElementTypes)) return {"unknown", 0, false, code};
  const KnownType& known = kElementTypes.at(code);
  return {std::string(known.name), known.bytes, known.is_readable, code};
}

ElementType element_type(DType dtype) { return element_type(pte::dtype_code(dtype)); }

Result tensor_result(const ElementType& element, const Dims& largest, const std::string& shape) {
  return {.type = element.name + (shape.empty() ? to_string(largest) : shape),
          .bytes = checked_mul(product(largest), element.bytes),
          .dtype_code = element.code,
          .largest = largest};
}

std::string upper_bounds(const Dims& largest) {
  std::vector<std::string> sizes;
  sizes.reserve(largest.size());
  for (const int64_t size : largest)
    sizes.push_back(fmt::format("{}{}", size > 1 ? "≤" : "", size));
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

std::vector<Symbol> list_symbols(const Symbols& symbols) {
  std::vector<Symbol> all;
  for (const auto& [name, bounds] : symbols) {
    all.push_back({name, std::max<int64_t>(bounds.min, 0),
                   bounds.max == kUnbounded ? std::nullopt : std::optional(bounds.max)});
  }
  return all;
}

std::string body_name(const std::string& holder, std::string label) {
  std::ranges::replace(label, ' ', '_');
  return holder + "." + label;
}

std::string_view base_name(std::string_view op) {
  if (const size_t colons = op.find("::"); colons != std::string_view::npos) {
    op.remove_prefix(colons + 2);
  } else if (const size_t dot = op.find('.'); dot != std::string_view::npos) {
    // A Vulkan payload leaves out some namespaces.
    const std::string_view rest = op.substr(dot + 1);
    if (rest != "default" && rest != "int") op = rest;
  }
  return op.substr(0, op.find('.'));
}

Operand literal(bool flag) { return {flag ? "True" : "False", {}, {flag}}; }
Operand literal(int64_t number) { return {std::to_string(number), {}, {number}}; }
Operand literal(const std::string& text) { return {fmt::format("\"{}\"", text), {}, {text}}; }
Operand literal(const ElementType& element) {
  return {element.name, {}, {Argument::DTypeCode{element.code}}};
}

Operand literal(double number) {
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return {text, {}, {number}};
}

Operand list_of(std::span<const Operand> items) {
  Operand list{"["};
  auto& arguments = list.argument.value.emplace<std::vector<Argument>>();
  for (const Operand& item : items) {
    list.text += (&item == items.data() ? "" : ", ") + item.text;
    list.sources.insert(list.sources.end(), item.sources.begin(), item.sources.end());
    arguments.push_back(item.argument);
  }
  list.text += "]";
  return list;
}

void take(Node& node, std::string name, const Operand& operand) {
  node.arguments.push_back({std::move(name), operand.text});
  node.argument_values.push_back(operand.argument);
  for (const Edge& source : operand.sources) {
    if (std::ranges::count(node.operands, source) == 0) node.operands.push_back(source);
  }
}

}  // namespace taper::listing
