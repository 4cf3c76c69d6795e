#pragma once

#include <span>

#include "graph/model.h"

namespace taper {

/// Checks a call's inputs against the method, and returns the values that they give its symbols.
/// An error names the input, what it is, and what was expected.
Bindings check_inputs(const Method& method, std::span<const TensorView> inputs);

/// The part of that check which depends on values and not on types. It allocates nothing.
void check_baked_values(const Method& method, std::span<const TensorView> inputs);

}  // namespace taper
