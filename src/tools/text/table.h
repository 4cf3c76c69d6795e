#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace taper::text {

inline constexpr int64_t kAnyWidth = INT32_MAX;

struct Column {
  std::string title;
  /// Numbers align right, and are never shortened.
  enum Kind : uint8_t { Text, Number } kind = Text;
};

/// Rows of text in aligned columns. A column with no text in any row is left out.
class Table {
 public:
  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// Cells may hold any bytes. Those that are missing at the end are empty.
  void add_row(std::vector<std::string> cells);

  /// No line is wider than `width`. The widest columns of text are shortened first, and then the
  /// last columns are dropped.
  std::string render(int64_t width = kAnyWidth) const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

/// That of standard output: `COLUMNS` if it is set, else the terminal's, else `kAnyWidth`.
int64_t output_width();

}  // namespace taper::text
