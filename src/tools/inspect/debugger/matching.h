// Matching what people type against names.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace taper::inspect {

/// Whether the text contains `part`, ignoring case.
bool contains(std::string_view text, std::string_view part);

/// The name that `typed` is most likely a slip for, or "" if none is close.
std::string nearest(std::string_view typed, std::span<const std::string> names);

}  // namespace taper::inspect
