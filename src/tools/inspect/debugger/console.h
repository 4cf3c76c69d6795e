// Where commands come from and answers go: a terminal, or pipes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace taper::inspect {

/// Ways to finish a line.
struct Completions {
  size_t typed = 0;  ///< How many bytes of each word the line ends with already.
  std::vector<std::string> words = {};
};

using Completer = std::function<Completions(std::string_view line)>;

class Console {
 public:
  explicit Console(Completer completer);
  ~Console();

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
  class Editor;

  std::unique_ptr<Editor> editor_;  ///< Null unless the input is a terminal.
  bool is_interactive_;
  std::string held_;
};

}  // namespace taper::inspect
