#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace taper::text {

/// Ways to finish a line.
struct Completions {
  size_t typed = 0;  ///< How many bytes of each word the line ends with already.
  std::vector<std::string> words = {};
};

using Completer = std::function<Completions(std::string_view line)>;

/// Lines from standard input. On a terminal they can be edited, recalled and completed, and Ctrl-C
/// drops a line and does not end the process.
class LineReader {
 public:
  explicit LineReader(Completer completer);
  ~LineReader();

  bool is_terminal() const { return editor_ != nullptr; }
  /// The next line, without the space around it, or nothing at the end of input. Only a terminal
  /// gets the prompt.
  std::optional<std::string> read(const std::string& prompt);
  /// The same, but a line that ends in a backslash goes on in the next, which keeps its indent.
  /// Ctrl-C drops them all.
  std::optional<std::string> read_continued(const std::string& prompt);

 private:
  class Editor;

  struct Line {
    std::string text;
    bool is_dropped = false;
  };

  /// With the space around it.
  std::optional<Line> read_line(const std::string& prompt);

  std::unique_ptr<Editor> editor_;
};

}  // namespace taper::text
