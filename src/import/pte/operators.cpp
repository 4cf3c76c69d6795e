#include "import/pte/operators.h"

#include <array>

namespace taper {
namespace {

using aten::Operator;

/// ExecuTorch's own operators, and the ATen operators that give the same values.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kOwnOperators = {{
    {"dim_order_ops::_to_dim_order_copy.out(Tensor self, *, bool non_blocking, int[]? dim_order, "
     "Tensor(a!) out)",
     "_to_copy"},
    {"dim_order_ops::_clone_dim_order.out(Tensor self, *, bool non_blocking, int[]? dim_order, "
     "Tensor(a!) out)",
     "clone"},
    {"dim_order_ops::_empty_dim_order.out(int[] size, *, int[]? dim_order, Tensor(a!) out)",
     "empty"},
    {"et_copy::_d2h_copy.out(Tensor self, *, Tensor(a!) out)", "clone"},
    {"et_copy::_h2d_copy.out(Tensor self, *, Tensor(a!) out)", "clone"},
    {"executorch_prim::et_view.default(Tensor self, int[] size, *, Tensor(a!) out)", "view"},
    // As Vulkan payloads spell them.
    {"dim_order_ops._to_dim_order_copy(Tensor self, *, ScalarType? dtype, Layout? layout, "
     "Device? device, bool? pin_memory, bool non_blocking, int[]? dim_order)",
     "_to_copy"},
    {"dim_order_ops._clone_dim_order(Tensor self, *, bool non_blocking, int[]? dim_order)",
     "clone"},
}};

/// As a payload and as the table of signatures spell them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kNamespaces = {{
    {"aten.", ""},
    {"et_vk.", "et_vk::"},
    {"llama.", "llama::"},
    {"quantized_decomposed.", "quantized_decomposed::"},
    {"torchao.", "torchao::"},
}};

std::optional<Operator> find_own_operator(std::string_view name) {
  for (const auto& [text, equivalent] : kOwnOperators) {
    aten::Signature signature = aten::parse_signature(text);
    if (signature.name == name) return Operator::like(std::move(signature), equivalent);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Operator> find_kernel_operator(std::string_view name) {
  constexpr std::string_view kAten = "aten::";
  if (auto own = find_own_operator(name)) return own;
  return Operator::find(name.substr(name.starts_with(kAten) ? kAten.size() : 0));
}

std::optional<Operator> find_vulkan_operator(std::string_view name) {
  constexpr std::string_view kDefault = ".default";
  if (name.find('.') == std::string_view::npos) return std::nullopt;
  if (name.ends_with(kDefault)) name.remove_suffix(kDefault.size());
  if (auto own = find_own_operator(name)) return own;
  // ExecuTorch writes some operators without their namespace.
  for (const auto& [stored, known] : kNamespaces) {
    const std::string_view rest = name.substr(name.starts_with(stored) ? stored.size() : 0);
    if (auto found = Operator::find(std::string(known).append(rest))) return found;
  }
  return std::nullopt;
}

}  // namespace taper
