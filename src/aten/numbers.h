// Python's arithmetic on the numbers that sizes and `.item()` give.
#pragma once

#include <span>
#include <string_view>

#include "aten/argument.h"

namespace taper::aten {

/// The names are those of Python's `operator` and `math` modules and of PyTorch's `sym_` functions,
/// such as "floordiv", "ceil" and "sym_max".
bool is_python_operator(std::string_view name);

/// Integers stay sizes where they can, and comparisons that ranges decide give plain bools.
Argument python_operator(Builder& builder, std::string_view name,
                         const std::vector<Argument>& arguments);

}  // namespace taper::aten
