// The operators that the names in a program stand for. There is none for a name without a rule, or
// for Python's arithmetic on numbers.
#pragma once

#include <optional>
#include <string_view>

#include "aten/operator.h"

namespace taper {

/// Such as "aten::add.out".
std::optional<aten::Operator> find_kernel_operator(std::string_view name);
/// Such as "aten.add.Tensor".
std::optional<aten::Operator> find_vulkan_operator(std::string_view name);

}  // namespace taper
