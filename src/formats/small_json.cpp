#include "formats/small_json.h"

#include <algorithm>
#include <charconv>

namespace taper {
namespace {

void append_utf8(uint32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int trailing = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text.push_back(static_cast<char>((0xFF80U >> trailing) | (code >> (6 * trailing))));
  for (int k = trailing - 1; k >= 0; --k)
    text.push_back(static_cast<char>(0x80U | ((code >> (6 * k)) & 0x3FU)));
}

/// Each reader returns whether what it read was well formed.
class SmallJsonParser {
 public:
  explicit SmallJsonParser(std::string_view text) : rest_(text) {}

  bool read_document(SmallJson& root) {
    const bool is_valid = read_value(root, 0);
    skip_space();
    return is_valid && rest_.empty();
  }

 private:
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  bool take_token(std::string_view token) {
    skip_space();
    return take(token);
  }

  bool read_value(SmallJson& value, int depth) {
    constexpr int kDeepest = 160;
    if (depth > kDeepest) return false;
    if (take_token("[")) return read_items(value, SmallJson::Array, depth);
    if (take("{")) return read_items(value, SmallJson::Object, depth);
    if (take("\"")) {
      value.kind = SmallJson::String;
      return read_string(value.text);
    }
    value.text = rest_.substr(0, rest_.find_first_of(",:]} \t\r\n"));
    return !value.text.empty() && take(value.text);
  }

  bool read_items(SmallJson& value, SmallJson::Kind kind, int depth) {
    value.kind = kind;
    const std::string_view end = kind == SmallJson::Array ? "]" : "}";
    if (take_token(end)) return true;
    while (true) {
      if (kind == SmallJson::Object &&
          !(take_token("\"") && read_string(value.keys.emplace_back()) && take_token(":")))
        return false;
      if (!read_value(value.items.emplace_back(), depth + 1)) return false;
      if (!take_token(",")) return take(end);
    }
  }

  /// From after the opening quote.
  bool read_string(std::string& text) {
    while (!take("\"")) {
      if (rest_.empty()) return false;
      if (take("\\")) {
        if (!read_escape(text)) return false;
      } else {
        text.push_back(rest_[0]);
        rest_.remove_prefix(1);
      }
    }
    return true;
  }

  bool read_escape(std::string& text) {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    for (size_t k = 0; k < kLetters.size(); ++k) {
      if (!take(kLetters.substr(k, 1))) continue;
      text.push_back(kMeanings[k]);
      return true;
    }
    uint32_t code = 0;
    if (!take("u") || !read_code_unit(code)) return false;
    if (code >= 0xD800 && code < 0xE000) {
      uint32_t low = 0;
      if (code >= 0xDC00 || !take("\\u") || !read_code_unit(low) || low < 0xDC00 || low >= 0xE000)
        return false;
      code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    append_utf8(code, text);
    return true;
  }

  bool read_code_unit(uint32_t& code) {
    constexpr size_t kDigits = 4;
    if (rest_.size() < kDigits) return false;
    const char* end = rest_.data() + kDigits;
    return std::from_chars(end - kDigits, end, code, 16).ptr == end &&
           take(rest_.substr(0, kDigits));
  }

  std::string_view rest_;
};

}  // namespace

std::optional<SmallJson> SmallJson::parse(std::string_view text) {
  // Two bytes of text may take a hundred as a value.
  constexpr size_t kMostBytes = size_t{1} << 20;
  SmallJson root;
  if (text.size() > kMostBytes || !SmallJsonParser(text).read_document(root)) return std::nullopt;
  return root;
}

const SmallJson* SmallJson::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

}  // namespace taper
