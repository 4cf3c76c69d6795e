#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace taper::text {

inline constexpr int64_t kAnyWidth = INT32_MAX;

struct Column {
  std::string title;
  /// Numbers align right, and are never shortened. A path is text that keeps its end.
  enum Kind : uint8_t { Text, Number, Path } kind = Text;
};

/// Rows of text in aligned columns. A column with no text in any row is left out.
class Table {
 public:
  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// Cells may hold any bytes. Those that are missing at the end are empty.
  void add_row(std::vector<std::string> cells);

  /// No line is wider than `width`. The widest columns of text are shortened first, down to
  /// `shortest_text`, and then the last columns are dropped.
  std::string render(int64_t width = kAnyWidth, int64_t shortest_text = 12) const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

/// The width of standard output: `COLUMNS` if it is set, else the terminal's, else `kAnyWidth`.
int64_t output_width();
/// Likewise, but a pipe or a file takes any width, so that it loses nothing.
int64_t terminal_width();

}  // namespace taper::text
