#include "tools/text/line_reader.h"

#include <fmt/format.h>
#include <histedit.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <span>
#include <utility>

#include "tools/text/table.h"
#include "tools/text/text.h"

namespace taper::text {
namespace {

constexpr int kRememberedLines = 1000;
constexpr size_t kListedCompletions = 60;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// The words' common prefix, in whole characters.
std::string_view common_start(const std::vector<std::string>& words) {
  const std::string_view first = words.front();
  size_t length = first.size();
  for (const std::string& word : words)
    length = std::ranges::mismatch(first.substr(0, length), word).in1 - first.begin();
  while (length > 0 && length < first.size() && (first[length] & 0xc0) == 0x80) --length;
  return first.substr(0, length);
}

std::string listed(std::span<const std::string> words) {
  const auto shown = words.first(std::min(words.size(), kListedCompletions));
  std::string text = fmt::to_string(fmt::join(shown, "  "));
  if (shown.size() < words.size()) text += fmt::format("  … {} more", words.size() - shown.size());
  std::string lines;
  for (const std::string& line : wrap(printable(text), output_width())) lines += line + '\n';
  return lines;
}

}  // namespace

/// Line editing, history and completion, from libedit.
class LineReader::Editor {
 public:
  explicit Editor(Completer completer) : completer_(std::move(completer)) {
    // libedit decodes by the locale, and our text is UTF-8 whatever the user's is.
    std::setlocale(LC_CTYPE, "C.UTF-8");
    line_.reset(el_init("taper", stdin, screen_, stderr));
    if (!line_ || !history_) throw std::bad_alloc();
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, kRememberedLines);
    history(history_.get(), &event, H_SETUNIQUE, 1);

    EditLine* const line = line_.get();
    el_set(line, EL_CLIENTDATA, this);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_SIGNAL, 1);
    el_set(line, EL_HIST, history, history_.get());
    el_set(line, EL_PROMPT, +[](EditLine* self) { return of(self).prompt_.data(); });
    el_set(line, EL_ADDFN, "complete", "Complete a command or a name", complete);
    el_set(line, EL_ADDFN, "drop-line", "Start again", drop_line);
    el_set(line, EL_BIND, "^I", "complete", nullptr);
    el_set(line, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(line, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    // While a line is edited Ctrl-C is a key, since a signal could come between two reads.
    el_set(line, EL_SETTY, "-d", "-intr", nullptr);
    el_set(line, EL_BIND, "^C", "drop-line", nullptr);
    el_source(line, nullptr);
    on_interrupt_ = std::signal(SIGINT, SIG_IGN);
  }
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor() { std::signal(SIGINT, on_interrupt_); }

  std::optional<Line> read(const std::string& prompt) {
    prompt_ = prompt;
    // libedit would show the prompt first, and lose a key that came in between.
    el_set(line_.get(), EL_PREP_TERM, 1);
    int count = 0;
    const char* const typed = el_gets(line_.get(), &count);
    const bool was_interrupted = count < 0 && errno == EINTR;
    if (std::exchange(is_dropped_, false) || was_interrupted) {
      std::fputs("^C\n", screen_);
      return Line{"", /*is_dropped=*/true};
    }
    if (typed == nullptr) {
      std::fputs("\n", screen_);
      return std::nullopt;
    }
    const std::string text(trim(typed));
    HistEvent event;
    if (!text.empty()) history(history_.get(), &event, H_ENTER, text.c_str());
    return Line{typed};
  }

 private:
  static Editor& of(EditLine* line) {
    void* self = nullptr;
    el_get(line, EL_CLIENTDATA, &self);
    return *static_cast<Editor*>(self);
  }

  static unsigned char drop_line(EditLine* line, int /*key*/) {
    of(line).is_dropped_ = true;
    return CC_NEWLINE;
  }

  /// Adds what all completions agree on, or else lists them.
  static unsigned char complete(EditLine* line, int /*key*/) {
    const LineInfo* const info = el_line(line);
    const auto [typed, words] = of(line).completer_({info->buffer, info->cursor});
    if (words.empty()) return CC_REFRESH_BEEP;
    if (const std::string_view common = common_start(words); common.size() > typed) {
      el_insertstr(line, std::string(common.substr(typed)).c_str());
      return CC_REFRESH;
    }
    if (words.size() == 1) return CC_NORM;
    std::fputs(("\n" + listed(words)).c_str(), of(line).screen_);
    return CC_REDISPLAY;
  }

  Completer completer_;
  std::FILE* screen_ = isatty(STDOUT_FILENO) != 0 ? stdout : stderr;
  std::unique_ptr<History, decltype(&history_end)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> line_{nullptr, el_end};
  std::string prompt_;
  bool is_dropped_ = false;
  void (*on_interrupt_)(int) = SIG_DFL;
};

LineReader::LineReader(Completer completer)
    : editor_(isatty(STDIN_FILENO) != 0 ? std::make_unique<Editor>(std::move(completer))
                                        : nullptr) {}

LineReader::~LineReader() = default;

std::optional<LineReader::Line> LineReader::read_line(const std::string& prompt) {
  if (editor_) return editor_->read(prompt);
  Line line;
  if (!std::getline(std::cin, line.text)) return std::nullopt;
  if (line.text.starts_with(kByteOrderMark)) line.text.erase(0, kByteOrderMark.size());
  return line;
}

std::optional<std::string> LineReader::read(const std::string& prompt) {
  while (const std::optional<Line> line = read_line(prompt)) {
    if (!line->is_dropped) return std::string(trim(line->text));
  }
  return std::nullopt;
}

std::optional<std::string> LineReader::read_continued(const std::string& prompt) {
  std::optional<std::string> text = read(prompt);
  while (text && text->ends_with('\\')) {
    text->back() = '\n';
    const Line line = read_line(std::string(prompt.size(), ' ')).value_or(Line());
    if (line.is_dropped) {
      text = read(prompt);
    } else {
      text->append(line.text, 0, line.text.find_last_not_of(" \t\r\n") + 1);
    }
  }
  return text;
}

}  // namespace taper::text
