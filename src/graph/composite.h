// Marks a value that is spelled in small primitives as the result of a large one.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace taper {

/// `definition`, with the promise that it is what `op` gives for the operands. `op` is one of
/// graph/fused_primitives.h, a `Sort` or a `Resize`.
Value composite(Value definition, const Primitive& op, const Values& operands);

/// The primitive that a composite with a result of this shape stands for. Nothing if its name is
/// unknown, as in a file from a later release.
std::optional<Primitive> open_composite(const prim::Composite& marker, const Shape& result);

}  // namespace taper
