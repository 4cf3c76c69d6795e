#include "aten/bits_call.h"

#include <algorithm>
#include <functional>

#include "aten/movement.h"
#include "graph/encodings.h"

namespace taper::aten {
namespace {

/// The dtype of a tensor of bits, or that which the argument names if it is such a dtype.
std::optional<DType> dtype_of_bits(const Argument& argument) {
  if (const auto* tensor = argument.as<Bits>()) return tensor->dtype;
  const auto* dtype = argument.as<DType>();
  return dtype != nullptr && is_encoded_as_bits(*dtype) ? std::optional(*dtype) : std::nullopt;
}

/// Visits each argument that is not None, or else its items, with its formal.
void for_each_item(const Signature& functional, std::vector<Argument>& arguments,
                   const std::function<void(const Formal&, Argument&)>& action) {
  auto next = arguments.begin();
  for (const Formal& formal : functional.formals) {
    if (formal.is_out() || formal.is_storage_option()) continue;
    Argument& argument = *next++;
    auto* list = std::get_if<std::vector<Argument>>(&argument.value);
    for (Argument& item : list != nullptr ? std::span(*list) : std::span(&argument, 1)) {
      if (!item.is_none()) action(formal, item);
    }
  }
}

/// Whether the results' bits are those of the arguments, which all have this dtype.
bool keeps_bits(const Signature& functional, std::vector<Argument>& arguments, DType dtype) {
  if (functional.name == "view.dtype") return true;
  bool keeps =
      moves_elements(functional) || lists("to _to_copy type_as copy", functional.base_name());
  for_each_item(functional, arguments, [&](const Formal& formal, const Argument& item) {
    if (is_data(formal) || item.as<DType>() != nullptr) {
      keeps &= dtype_of_bits(item) == dtype;
    } else if (const auto* flag = item.as<bool>(); flag != nullptr && formal.name == "accumulate") {
      keeps &= !*flag;
    } else {
      keeps &= !dtype_of_bits(item);
    }
  });
  return keeps;
}

}  // namespace

void unwrap_bits(Builder& builder, const Signature& functional, std::vector<Argument>& arguments) {
  std::optional<DType> first;
  for_each_item(functional, arguments, [&](const Formal& /*formal*/, const Argument& item) {
    if (!first) first = dtype_of_bits(item);
  });
  if (!first) return;
  const DType common = *first;
  const bool as_bits = keeps_bits(functional, arguments, common);
  const bool compares = lists("eq ne lt le gt ge", functional.base_name());
  for_each_item(functional, arguments, [&](const Formal& /*formal*/, Argument& item) {
    if (const auto* tensor = item.as<Bits>()) {
      item = {as_bits ? tensor->bits : decode(tensor->bits, tensor->dtype)};
    } else if (const std::optional<DType> dtype = dtype_of_bits(item)) {
      item = {as_bits ? encoding_of(*dtype) : decoded_dtype(*dtype)};
    } else if (compares && (item.as<Size>() != nullptr ||
                            (is_float8(common) && item.as<double>() != nullptr))) {
      // PyTorch compares in the tensor's dtype, to which it converts the number.
      item = {decode(encode(unpack(builder, item, As<Value>{}), common), common)};
    }
  });
}

}  // namespace taper::aten
