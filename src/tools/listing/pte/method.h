#pragma once

#include <vector>

#include "tools/listing/pte/method_context.h"

namespace taper::listing {

/// Adds a node for each of a method's inputs, instructions and outputs, and returns its arenas.
std::vector<Arena> list_method(const MethodContext& context);

}  // namespace taper::listing
