#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "aten/argument.h"

namespace taper::pt2 {

/// What the names in an expression stand for.
struct Names {
  std::function<Size(std::string_view symbol)> symbol;
  /// The input at a path such as `L['batch'][0]`, which is given as "batch_0".
  std::function<aten::Argument(const std::string& path)> input = {};
};

/// The value of a SymPy expression in constructor form, as sizes are stored, or of a Python
/// expression, as guards are. Nothing in it is executed.
aten::Argument evaluate_expression(Builder& builder, std::string_view text, const Names& names);

}  // namespace taper::pt2
