#pragma once

#include "aten/rules/linalg/matrices.h"

namespace taper::aten::linalg {

/// In descending order. Fails the call if an element is not finite.
Value singular_values(Value a);

}  // namespace taper::aten::linalg
