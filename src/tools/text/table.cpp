#include "tools/text/table.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "tools/text/text.h"

namespace taper::text {
namespace {

constexpr int64_t kGap = 2;

struct Shown {
  size_t index;
  Column::Kind kind;
  int64_t width;
};

void fit(std::vector<Shown>& columns, int64_t width, int64_t shortest_text) {
  const auto total = [&](int64_t text_limit) {
    int64_t sum = -kGap;
    for (const Shown& column : columns)
      sum += kGap +
             (column.kind != Column::Number ? std::min(column.width, text_limit) : column.width);
    return sum;
  };
  while (columns.size() > 1 && total(shortest_text) > width) columns.pop_back();
  int64_t limit = std::min(width, std::ranges::max(columns, {}, &Shown::width).width);
  while (limit > 1 && total(limit) > width) --limit;
  for (Shown& column : columns) {
    if (column.kind != Column::Number) column.width = std::min(column.width, limit);
  }
}

}  // namespace

void Table::add_row(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::render(int64_t width, int64_t shortest_text) const {
  std::vector<Shown> shown;
  std::vector<std::string> titles;
  for (size_t k = 0; k < columns_.size(); ++k) {
    titles.push_back(columns_[k].title);
    int64_t widest = 0;
    for (const auto& row : rows_) widest = std::max(widest, width_of(row[k]));
    if (widest > 0) shown.push_back({k, columns_[k].kind, std::max(widest, width_of(titles[k]))});
  }
  if (shown.empty()) return "";
  fit(shown, width, shortest_text);

  std::string result;
  const auto add_line = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (const Shown& column : shown) {
      const auto cut = column.kind == Column::Path ? shorten_start : shorten;
      const std::string cell = cut(cells[column.index], column.width);
      const std::string padding(column.width - width_of(cell), ' ');
      line += column.kind == Column::Number ? padding + cell : cell + padding;
      line.append(kGap, ' ');
    }
    result += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  };
  add_line(titles);
  std::ranges::for_each(rows_, add_line);
  return result;
}

int64_t output_width() {
  int64_t width = 0;
  if (const char* given = std::getenv("COLUMNS"))
    std::from_chars(given, given + std::strlen(given), width);
  if (winsize size{}; width <= 0 && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
    width = size.ws_col;
  return width > 0 ? width : kAnyWidth;
}

int64_t terminal_width() { return isatty(STDOUT_FILENO) != 0 ? output_width() : kAnyWidth; }

}  // namespace taper::text
