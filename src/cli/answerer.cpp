#include "cli/answerer.h"

#include <cstdio>
#include <utility>

#include "base/check.h"
#include "cli/json.h"
#include "cli/model_flags.h"
#include "cli/print.h"
#include "cli/report.h"
#include "text/files.h"
#include "tools/text/text.h"

namespace taper::cli {
namespace {

TextOptions text_options(const GenerateFlags& flags) {
  TextOptions options = flags.options;
  if (!flags.schema_file.empty()) options.schema = text::read_text(flags.schema_file);
  return options;
}

TextGenerator load_generator(const GenerateFlags& flags) {
  const Program program = load_program(flags);
  TextGenerator generator(program, session_options(flags, program), flags.tokenizer);
  // Freeing each word of the vocabulary would only delay the exit.
  [[maybe_unused]] static const auto* const kept = new Tokenizer(generator.tokenizer());
  return generator;
}

/// Controls can only be within strings, where JSON has its own way to spell them.
std::string escape_json_controls(std::string_view json) {
  std::string escaped;
  for (size_t first = 0, end = 1; first < json.size(); first = end++) {
    while (end < json.size() && (json[end] & 0xc0) == 0x80) ++end;
    const std::string_view character = json.substr(first, end - first);
    if (character == "\r" || escape_controls(character) == character) {
      escaped += character;
    } else {
      escaped += text::trim(json_text(character), "\"");
    }
  }
  return escaped;
}

void print_now(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail_with_errno("write", "standard output");
}

}  // namespace

std::string read_prompt(const std::string& file, bool is_raw) {
  std::string prompt = text::read_text(file);
  // An editor ends the last line, which is no part of a message.
  if (!is_raw && prompt.ends_with('\n')) prompt.pop_back();
  return prompt;
}

std::optional<std::string> given_prompt(const GenerateFlags& flags) {
  return flags.prompt_file.empty() ? flags.prompt : read_prompt(flags.prompt_file, flags.raw);
}

Answerer::Answerer(const GenerateFlags& flags)
    : flags_(flags), options_(text_options(flags)), generator_(load_generator(flags)) {}

std::vector<Message> Answerer::opening() const {
  if (!flags_.system) return {};
  return {{"system", *flags_.system}};
}

Answer Answerer::continue_text(const std::string& text) {
  generator_.start(text, options_);
  return stream();
}

Answer Answerer::reply(const std::vector<Message>& messages) {
  generator_.start_chat(messages, options_);
  return stream();
}

Answer Answerer::stream() {
  const Clock::time_point ready = Clock::now();
  std::optional<Clock::time_point> first_token;
  Answer answer;
  try {
    while (const std::optional<std::string> piece = generator_.next()) {
      if (!first_token) first_token = Clock::now();
      answer.text += *piece;
      if (!flags_.json)
        print_now(options_.schema ? escape_json_controls(*piece) : escape_controls(*piece));
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Cancelled) {
      if (!flags_.json && !answer.text.empty()) print_now("\n");
      throw;
    }
  }
  const Clock::time_point end = Clock::now();
  answer.finish = *generator_.finish();

  const Json report = {
      {"text", answer.text},
      {"finish_reason", to_string(answer.finish)},
      {"prompt_tokens", generator_.prompt_tokens().size()},
      {"tokens", generator_.answer_tokens().size()},
      {"load_ms", milliseconds_in(ready - std::exchange(load_start_, {}).value_or(ready))},
      {"prefill_ms", milliseconds_in(first_token.value_or(end) - ready)},
      {"decode_ms", milliseconds_in(end - first_token.value_or(end))},
      {"peak_mib", peak_mib()}};
  print_now((flags_.json ? json_text(report, /*indent=*/-1) : "") + '\n');
  return answer;
}

void Answerer::check_finish(Finish finish) const {
  if (finish == Finish::End || finish == Finish::Cancelled) return;
  const std::string full =
      fmt::format("the context of {} tokens is full", generator_.generator().context_length());
  if (options_.schema) {
    const char* flag = finish == Finish::Stop ? "--stop cut it short" : "--max-tokens cut it short";
    fail(ErrorKind::InvalidArgument, "the JSON is incomplete: {}",
         finish == Finish::ContextFull ? full : flag);
  }
  if (finish == Finish::ContextFull) print_err("warning: the answer is incomplete: {}\n", full);
}

}  // namespace taper::cli
