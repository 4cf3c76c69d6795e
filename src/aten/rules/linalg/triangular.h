#pragma once

#include "aten/rules/linalg/matrices.h"

namespace taper::aten::linalg {

/// Which elements of a square matrix count.
struct Triangle {
  bool upper = false;
  bool has_unit_diagonal = false;
};

/// The x for which a x = b, by substitution. The batches broadcast.
Value solve_triangular(Value a, Value b, Triangle triangle);

}  // namespace taper::aten::linalg
