#pragma once

#include <optional>

#include "graph/builder.h"

namespace taper {

/// Whether a `Loop` with these operands depends on no input, size or random number.
bool is_loop_over_constants(const Graph& body, const Values& operands);

/// The results of such a loop, as constants. Nothing if it fails or takes too long: then it is left
/// to each call.
std::optional<Values> fold_loop(const Graph& body, const Values& operands);

}  // namespace taper
