// Jacobi's methods, on stacks. They need no shifts or deflation, so every matrix of a batch takes
// the same steps, and their vectors stay orthonormal however the values cluster.
#pragma once

#include <optional>

#include "aten/rules/linalg/stacks.h"

namespace taper::aten::linalg {

struct Rotated {
  Value stack;
  /// The product J of all rotations, if it was wanted.
  std::optional<Value> rotation;
};

// Each matrix's largest element must be near 1.

/// J a, whose rows are orthogonal.
Rotated orthogonalize_rows(Value stack, bool wants_rotation);
/// The diagonal that is all of J a J', as a column. The matrices are symmetric.
Rotated diagonalize(Value stack, bool wants_rotation);

}  // namespace taper::aten::linalg
