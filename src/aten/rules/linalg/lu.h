#pragma once

#include "aten/rules/linalg/matrices.h"

namespace taper::aten::linalg {

/// The inverse, and the `info` that is not 0 for a singular matrix.
Values inverse_with_info(Value a, bool check_errors);
/// Fails the call if a matrix is singular.
inline Value inverse(Value a) { return inverse_with_info(a, true)[0]; }

}  // namespace taper::aten::linalg
