#include <csignal>

#include "base/cancellation.h"
#include "base/check.h"
#include "cli/answerer.h"
#include "cli/print.h"
#include "tools/text/line_reader.h"

namespace taper::cli {
namespace {

constexpr std::string_view kClear = "/clear";
constexpr std::string_view kExit = "/exit";
constexpr const char* kPrompt = "> ";

volatile std::sig_atomic_t is_interrupted = 0;

/// While it lives, Ctrl-C cancels the work and leaves the process alone.
class CancelOnInterrupt {
 public:
  CancelOnInterrupt() {
    is_interrupted = 0;
    before_ = std::signal(SIGINT, [](int) { is_interrupted = 1; });
  }
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt() { std::signal(SIGINT, before_); }

 private:
  void (*before_)(int);
  CancellationScope scope_{[] { return is_interrupted != 0; }};
};

text::Completions complete_chat_command(std::string_view line) {
  text::Completions completions{.typed = line.size()};
  for (const std::string_view command : {kClear, kExit}) {
    if (command.starts_with(line)) completions.words.emplace_back(command);
  }
  return completions;
}

/// What has been said. A turn that fails, or that is cut short before any text, is forgotten.
class Conversation {
 public:
  Conversation(Answerer& answerer, bool is_raw) : answerer_(answerer), is_raw_(is_raw) {}

  void say(const std::string& message) {
    const CancelOnInterrupt cancellable;
    const Answer answer = answer_to(message);
    answerer_.check_finish(answer.finish);
    const bool is_dropped = answer.finish == Finish::Cancelled && answer.text.empty();
    // An encoder takes each prompt by itself.
    if (!is_dropped && !answerer_.generator().generator().has_encoder())
      turns_.insert(turns_.end(), {{"user", message}, {"assistant", answer.text}});
  }

  void clear() { turns_.clear(); }
  bool is_empty() const { return turns_.empty(); }

 private:
  Answer answer_to(const std::string& message) {
    std::vector<Message> messages = answerer_.opening();
    messages.insert(messages.end(), turns_.begin(), turns_.end());
    messages.push_back({"user", message});
    if (!is_raw_) return answerer_.reply(messages);
    std::string text;
    for (const Message& each : messages)
      text += (each.role == "user" && !text.empty() ? "\n" : "") + each.content;
    return answerer_.continue_text(text);
  }

  Answerer& answerer_;
  bool is_raw_;
  std::vector<Message> turns_;
};

}  // namespace

void chat_command(const GenerateFlags& flags) {
  std::optional<std::string> message = given_prompt(flags);
  Answerer answerer(flags);
  const bool has_template = answerer.generator().tokenizer().has_chat_template();
  if (!has_template && flags.system)
    fail(ErrorKind::InvalidArgument, "the model has no chat template, which --system needs");
  Conversation conversation(answerer, flags.raw || !has_template);
  text::LineReader reader(complete_chat_command);
  if (!has_template && !flags.raw)
    print_err("note: the model has no chat template, so it gets plain text\n");
  if (reader.is_terminal())
    print_err("Ctrl-C stops an answer, {} starts again, and {} or Ctrl-D ends.\n", kClear, kExit);

  if (!message) message = reader.read_continued(kPrompt);
  for (; message && *message != kExit; message = reader.read_continued(kPrompt)) {
    try {
      if (*message == kClear) {
        conversation.clear();
      } else if (!message->empty()) {
        conversation.say(*message);
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Cancelled) continue;
      if (!reader.is_terminal() || error.kind() != ErrorKind::InvalidArgument) throw;
      print_err("error: {}\n", error.what());
      if (!conversation.is_empty()) print_err("  help: {} starts a new conversation\n", kClear);
    }
  }
}

}  // namespace taper::cli
