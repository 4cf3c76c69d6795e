#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace taper::aten {

/// One declared argument, such as `SymInt[2] stride=[1, 1]` or `Tensor(a!) out`.
struct Formal {
  std::string_view name;
  std::string type;  ///< Without its alias mark, and with SymInt as int: "int[2]", "Tensor?".
  std::optional<std::string_view> default_value;
  bool keyword_only = false;
  bool aliased = false;  ///< The result may share its memory.
  bool written = false;

  bool is_out() const { return keyword_only && written; }
  /// Whether the argument says where or how a tensor is stored, which changes no value.
  bool is_storage_option() const;
  /// N in `int[N]`, for which one number stands for N equal ones. Else 0.
  int64_t list_length() const;
};

struct Signature {
  std::string_view name;  ///< "add.Tensor", or "relu" for a default overload.
  std::vector<Formal> formals;

  std::string_view base_name() const { return name.substr(0, name.find('.')); }
};

/// Parses PyTorch's schema text, which must outlive the result.
Signature parse_signature(std::string_view text);

/// An operator from outside ATen has its namespace, as in "torchvision::nms".
std::optional<Signature> find_signature(std::string_view name);
/// All overloads of an operator such as "add".
std::vector<Signature> find_overloads(std::string_view base_name);

}  // namespace taper::aten
