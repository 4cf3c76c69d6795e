#include "tools/inspect/debugger/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tools/text/text.h"

namespace taper::inspect {

std::string field_list(std::span<const listing::Field> fields, int64_t width) {
  int64_t name_width = 0;
  for (const listing::Field& field : fields) {
    if (!field.text.empty())
      name_width = std::max(name_width, text::width_of(text::printable(field.name)));
  }
  name_width = std::min(name_width, width / 2 - 2);
  std::string result;
  for (const listing::Field& field : fields) {
    std::string margin = text::shorten(text::printable(field.name), name_width);
    for (const std::string& line :
         text::wrap(text::printable(field.text), width - name_width - 2)) {
      margin.append(name_width + 2 - text::width_of(margin), ' ');
      result += std::exchange(margin, "") + line + '\n';
    }
  }
  return result;
}

std::string paragraph(std::string_view text, int64_t width, int64_t indent) {
  indent = std::min(indent, width / 2);
  std::string result;
  for (const std::string& line : text::wrap(text::printable(text), width - indent))
    result += std::string(indent, ' ') + line + '\n';
  return result;
}

std::string section(std::string_view title, const std::string& body, int64_t width) {
  return body.empty() ? "" : '\n' + paragraph(title, width) + body;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace taper::inspect
