#pragma once

#include "tools/inspect/comparison/comparison.h"

namespace taper::comparison {

/// What messages call the sides.
inline constexpr Both<std::string_view> kSideNames = {"the baseline", "the new program"};

/// Sentences on how far to trust a comparison, and on how to get what it lacks.
std::vector<std::string> notes_on(const Method& method, const Both<Side>& sides);

}  // namespace taper::comparison
