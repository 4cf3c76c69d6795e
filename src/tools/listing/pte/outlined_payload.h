#pragma once

#include <span>

#include "tools/listing/pte/method_context.h"

namespace taper::listing {

/// Lists the values of an opaque payload's outline inside its delegate. Returns its outputs.
std::vector<Operand> list_outline(const MethodContext& context, const Outline& outline,
                                  Index delegate, std::span<const Operand> inputs);

}  // namespace taper::listing
