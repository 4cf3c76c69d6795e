// Types, operators and arguments as text.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "listing/listing.h"

namespace taper::listing {

/// Any of PyTorch's element types, also those that taper cannot compute with.
struct ElementType {
  std::string name;
  int64_t bytes;     ///< 0 if the type is unknown.
  bool is_readable;  ///< A `Tensor` can hold it.
  int64_t code;
};

/// From the code that a `.pte` stores.
ElementType element_type(int64_t code);
ElementType element_type(DType dtype);

/// `shape` spells the `largest` sizes, such as "[n, 6]". It is empty if they are fixed.
Result tensor_result(const ElementType& element, const Dims& largest,
                     const std::string& shape = {});
/// Such as "[1, ≤8]", for a tensor of which any size may vary.
std::string upper_bounds(const Dims& largest);
std::vector<Symbol> list_symbols(const Symbols& symbols);

/// Such as "cond_3.if_true".
std::string body_name(const std::string& holder, std::string label);

/// "add" for "aten::add.out", "aten.add.Tensor" and "_operator.add".
std::string_view base_name(std::string_view op);

/// An argument: how it reads, and the results that it takes.
struct Operand {
  std::string text;
  std::vector<Edge> sources = {};
  Argument argument = {};
};

Operand literal(bool flag);
Operand literal(int64_t number);
Operand literal(double number);
Operand literal(const std::string& text);
Operand literal(const ElementType& element);
/// For a tensor that no node gives.
inline Operand absent_tensor(const Result& type) { return {type.type, {}, {type}}; }
inline Operand none() { return {"None"}; }
Operand list_of(std::span<const Operand> items);

Operand list_of(const auto& items, const auto& read_item) {
  std::vector<Operand> members;
  members.reserve(items.size());
  for (const auto item : items) members.push_back(read_item(item));
  return list_of(members);
}

template <typename T>
Operand literal(const std::vector<T>& items) {
  return list_of(items, [](T item) { return literal(item); });
}

/// Adds it to the node's arguments, and its sources to the node's operands.
void take(Node& node, std::string name, const Operand& operand);

}  // namespace taper::listing
