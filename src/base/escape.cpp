#include "base/escape.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>

namespace taper {
namespace {

/// The code points that a terminal acts on, rather than shows.
bool is_control(uint32_t code) {
  const auto in = [code](uint32_t first, uint32_t last) { return code >= first && code <= last; };
  const bool reorders =
      code == 0x61c || in(0x200e, 0x200f) || in(0x202a, 0x202e) || in(0x2066, 0x2069);
  return code < 0x20 || in(0x7f, 0x9f) || in(0x2028, 0x2029) || reorders;
}

/// The number of bytes in the first character, or 0 if it is a control or is not UTF-8.
size_t shown_length(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeastCode = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return is_control(lead) ? 0 : 1;
  if (length == 1 || length >= kLeastCode.size() || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = (code << 6) | (next & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool is_valid = code >= kLeastCode[length] && code <= 0x10ffff && !is_surrogate;
  return is_valid && !is_control(code) ? length : 0;
}

}  // namespace

std::string escape_controls(std::string_view text, std::string_view kept) {
  std::string result;
  while (!text.empty()) {
    const size_t length = kept.find(text[0]) != std::string_view::npos ? 1 : shown_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      result += text[0] == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

}  // namespace taper
