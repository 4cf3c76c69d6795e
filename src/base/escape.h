// Keeps text from a file or a server from steering the terminal that shows it.
#pragma once

#include <string>
#include <string_view>

namespace taper {

/// Spells control characters, bidirectional controls and invalid UTF-8 as `\xNN`, except those
/// that are in `kept`. Applying it twice changes nothing more.
std::string escape_controls(std::string_view text, std::string_view kept = "\n\t");

}  // namespace taper
