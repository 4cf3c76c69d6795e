// A reader for the few bytes of JSON in a .pte, so that the runtime needs no JSON library.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace taper {

struct SmallJson {
  enum Kind : uint8_t { Literal, String, Array, Object } kind = Literal;
  /// A string's characters in UTF-8, or the spelling of a number, true, false or null.
  std::string text = {};
  std::vector<SmallJson> items = {};
  std::vector<std::string> keys = {};  ///< Those of an object's items.

  /// Nothing if the text is malformed, or too long or deep to be a model's pytree.
  static std::optional<SmallJson> parse(std::string_view text);
  /// An object's member, or null.
  const SmallJson* find(std::string_view key) const;
};

}  // namespace taper
