// Where commands come from and answers go: a terminal, or pipes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tools/text/line_reader.h"

namespace taper::inspect {

class Console {
 public:
  explicit Console(text::Completer completer);

  /// Whether somebody types the commands and watches the answers.
  bool is_interactive() const { return is_interactive_; }

  /// The next line, without the space around it, or nothing at the end of input. Unless it is
  /// interactive, it prints the prompt and the line, so that the output is a transcript.
  std::optional<std::string> read(const std::string& prompt);

  void print(std::string_view lines);
  /// If it is interactive, it holds back the lines that do not fit on the screen.
  void print_paged(std::string lines);
  bool has_more() const { return !held_.empty(); }
  void print_more(bool all);

  /// Prints a message on standard error.
  void complain(std::string_view message);

 private:
  text::LineReader reader_;
  bool is_interactive_;
  std::string held_;
};

}  // namespace taper::inspect
