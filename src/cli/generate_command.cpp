#include <unistd.h>

#include "base/check.h"
#include "cli/answerer.h"

namespace taper::cli {

void generate_command(const GenerateFlags& flags) {
  const std::optional<std::string> given = given_prompt(flags);
  if (!given && isatty(STDIN_FILENO) != 0)
    fail(ErrorKind::InvalidArgument, "give a PROMPT or --prompt-file, or pipe the prompt in");
  const std::string prompt = given ? *given : read_prompt("/dev/stdin", flags.raw);
  if (prompt.empty() && !flags.raw) fail(ErrorKind::InvalidArgument, "the prompt is empty");

  Answerer answerer(flags);
  const bool has_template = answerer.generator().tokenizer().has_chat_template();
  if (flags.raw || (!has_template && !flags.system))
    return answerer.check_finish(answerer.continue_text(prompt).finish);
  std::vector<Message> messages = answerer.opening();
  messages.push_back({"user", prompt});
  answerer.check_finish(answerer.reply(messages).finish);
}

}  // namespace taper::cli
