#include "tools/inspect/debugger/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/check.h"
#include "tools/inspect/debugger/layout.h"
#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::inspect {
namespace {

/// The lines that fit above a notice and the prompt.
int64_t page_height() {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return std::max(size.ws_row == 0 ? 24 : size.ws_row, 4) - 2;
}

}  // namespace

Console::Console(text::Completer completer)
    : reader_(std::move(completer)),
      is_interactive_(reader_.is_terminal() && isatty(STDOUT_FILENO) != 0) {}

std::optional<std::string> Console::read(const std::string& prompt) {
  std::optional<std::string> line = reader_.read(prompt);
  if (!is_interactive_ && line && !line->empty())
    print("\n" + paragraph(prompt + *line, text::output_width()));
  return line;
}

void Console::print(std::string_view lines) {
  held_.clear();
  // Flushing keeps messages in order, and lets a program at the other end of a pipe take turns.
  if (std::fwrite(lines.data(), 1, lines.size(), stdout) != lines.size() ||
      std::fflush(stdout) != 0)
    fail_with_errno("write", "standard output");
}

void Console::print_paged(std::string lines) {
  held_ = std::move(lines);
  print_more(!is_interactive_);
}

void Console::print_more(bool all) {
  const std::string lines = std::exchange(held_, {});
  const int64_t height = page_height();
  // One more line fits where the notice would be.
  const int64_t left = std::ranges::count(lines, '\n') - height;
  if (all || left <= 1) return print(lines);
  size_t end = 0;
  for (int64_t k = 0; k < height; ++k) end = lines.find('\n', end) + 1;
  const std::string notice =
      fmt::format("… {} more lines: press Enter for a page, or type `more all`", left);
  print(lines.substr(0, end) + text::shorten(notice, text::output_width()) + '\n');
  held_ = lines.substr(end);
}

void Console::complain(std::string_view message) {
  std::fputs(paragraph(fmt::format("error: {}", message), text::output_width()).c_str(), stderr);
}

}  // namespace taper::inspect
