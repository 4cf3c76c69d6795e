#pragma once

#include <vector>

#include "aten/operator.h"

namespace taper {

/// What a program declares of a call's tensors. Sizes are upper bounds.
struct Declared {
  Dims first_argument;  ///< Empty if it is no tensor.
  TensorType first_result;
};

/// Applies an operator as a program calls it. Export knew things that its arguments do not say,
/// such as a dtype, and they show in the declarations.
Values apply_stored(Builder& builder, const aten::Operator& op,
                    std::vector<aten::Argument> arguments, const Declared& declared);

/// The origins of a call, of which the first says where in the program it is. If the program keeps
/// none, that one names `op`.
Origins placed(Origins origins, std::string_view op, int64_t instruction,
               int64_t debug_handle = -1);

}  // namespace taper
