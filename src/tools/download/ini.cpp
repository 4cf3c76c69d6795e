#include "tools/download/ini.h"

#include "base/check.h"
#include "tools/download/settings.h"
#include "tools/download/url.h"
#include "tools/text/text.h"

namespace taper::download {
namespace {

/// `profile  "my work"` becomes `profile my work`.
std::string section_name(std::string_view header) {
  header = text::trim(header);
  const std::string kind(take_until(' ', header));
  return header.empty() ? kind : fmt::format("{} {}", kind, text::trim(header, " \t\"'"));
}

}  // namespace

Sections read_sections(const std::string& path) {
  const std::string text = read_if_present(path);
  Sections sections;
  Section* section = nullptr;
  std::string parent;
  size_t parent_indent = 0;
  std::string_view rest = text;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view whole_line = take_until('\n', rest);
    const std::string_view line = text::trim(whole_line);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t indent = whole_line.find_first_not_of(" \t");
    const bool is_nested = !parent.empty() && indent > parent_indent;
    if (const size_t end = line.rfind(']'); line[0] == '[' && end != std::string_view::npos) {
      section = &sections[section_name(line.substr(1, end - 1))];
      parent.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (is_nested && equals == std::string_view::npos) continue;
    // The line itself may hold a secret.
    require(section != nullptr && equals != std::string_view::npos,
            "line {} of {} is neither a [section] nor a setting in one", number, path);
    const std::string key = text::lowered(text::trim(line.substr(0, equals)));
    (*section)[is_nested ? fmt::format("{}.{}", parent, key) : key] =
        text::trim(line.substr(equals + 1));
    if (is_nested) continue;
    parent = key;
    parent_indent = indent;
  }
  return sections;
}

}  // namespace taper::download
