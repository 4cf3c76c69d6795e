#pragma once

#include <optional>

#include "graph/builder.h"

namespace taper {

/// The results of a `Loop` with these operands, as constants. Nothing if it depends on an input, a
/// size or a random number, if it fails, or if it takes too long: then it is left to each call.
std::optional<Values> fold_loop(const Graph& body, const Values& operands);

}  // namespace taper
