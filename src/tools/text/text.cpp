#include "tools/text/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>
#include <utility>

#include "base/escape.h"

namespace taper::text {
namespace {

struct Character {
  std::string_view bytes;
  int32_t code;  ///< Negative for a byte that is not UTF-8.
};

Character take_character(std::string_view& text) {
  int32_t code = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  const Character taken{text.substr(0, std::max<int64_t>(length, 1)), length < 0 ? -1 : code};
  text.remove_prefix(taken.bytes.size());
  return taken;
}

/// How many bytes must be put in, taken out or changed. A change costs more, so that an
/// abbreviation is nearer to its word than to another short one.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t k = 1; k < row.size(); ++k) {
      const size_t changed = diagonal + (letter == b[k - 1] ? 0 : 2);
      diagonal = std::exchange(row[k], std::min({changed, row[k] + 1, row[k - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) { return escape_controls(text, ""); }

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

int64_t width_of(std::string_view text) {
  int64_t width = 0;
  while (!text.empty()) width += utf8proc_charwidth(take_character(text).code);
  return width;
}

std::string shorten(std::string_view text, int64_t width) {
  if (width_of(text) <= width) return std::string(text);
  if (width <= 0) return "";
  std::string result;
  for (int64_t used = 0;;) {
    const auto [bytes, code] = take_character(text);
    used += utf8proc_charwidth(code);
    if (used >= width) return result + "…";
    result += bytes;
  }
}

std::string shorten_start(std::string_view text, int64_t width) {
  int64_t left = width_of(text);
  if (left <= width) return std::string(text);
  if (width <= 0) return "";
  while (left >= width) left -= utf8proc_charwidth(take_character(text).code);
  return "…" + std::string(text);
}

std::vector<std::string> wrap(std::string_view text, int64_t width) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    // A line takes at least one character, however narrow it is.
    std::string_view rest = text;
    int64_t used = utf8proc_charwidth(take_character(rest).code);
    for (std::string_view ahead = rest; !ahead.empty(); rest = ahead) {
      used += utf8proc_charwidth(take_character(ahead).code);
      if (used > width) break;
    }
    size_t end = text.size() - rest.size();
    if (const size_t space = text.substr(0, end + 1).rfind(' ');
        !rest.empty() && space != std::string_view::npos && space > 0)
      end = space;
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(text.find_first_not_of(' ', end), text.size()));
  }
  return lines;
}

std::string shell_command(const std::vector<std::string>& words) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_@%+=:,./-").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && std::ranges::all_of(word, is_plain)) {
      line += word;
      continue;
    }
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? R"('"'"')" : std::string(1, letter);
    line += '\'';
  }
  return line;
}

std::string suggestion(std::string_view word, std::vector<std::string> valid) {
  constexpr size_t kMostListed = 12;
  std::set<std::string> seen;
  std::erase_if(valid, [&](const std::string& other) { return !seen.insert(other).second; });
  const std::string nearest = std::ranges::min(valid, {}, [&](const std::string& other) {
    return static_cast<double>(edit_distance(lowered(word), lowered(other))) /
           static_cast<double>(word.size() + other.size() + 1);
  });
  const std::string all = valid.size() > 1 && valid.size() <= kMostListed
                              ? fmt::format(" The choices are: {}", fmt::join(valid, ", "))
                              : "";
  return printable(fmt::format("did you mean '{}'?{}", nearest, all));
}

std::string byte_text(int64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (bytes < (1 << 10)) return fmt::format("{} B", bytes);
  if (bytes < (1 << 20)) return fmt::format("{:.1f} KiB", count / (1 << 10));
  if (bytes < (1 << 30)) return fmt::format("{:.1f} MiB", count / (1 << 20));
  return fmt::format("{:.2f} GiB", count / (1 << 30));
}

}  // namespace taper::text
