#include <future>

#include "taper/text.h"
#include "text/detokenizer.h"
#include "text/padding.h"
#include "text/schema.h"
#include "text/stop_strings.h"
#include "text/tokenizer.h"

namespace taper {

struct TextGenerator::Impl {
  struct Answer {
    text::Detokenizer detokenizer;
    text::StopStrings stops;
    std::optional<text::SchemaConstraint> schema = {};
  };

  /// Drops the last answer, and has `begin` start the generator on the next.
  void start(std::vector<Token> prompt, bool continues_text, const TextOptions& options,
             const auto& begin) {
    finish = Finish::Cancelled;  // Until nothing more can fail.
    prompt_tokens = std::move(prompt);
    answer_tokens.clear();
    const std::span<const Token> before = prompt_tokens;
    answer = {text::Detokenizer(tokenizer, continues_text ? before : before.first(0)),
              text::StopStrings(options.stop)};
    std::vector<Token> end_tokens = all_end_tokens();
    if (options.ignore_eos && !options.schema) end_tokens.clear();
    GenerateOptions chosen{.sampling = tokenizer.impl().generation.sampling(options),
                           .max_tokens = options.max_tokens,
                           .end_tokens = end_tokens,
                           .constrain = [this](std::span<float> logits) { constrain(logits); }};
    if (options.schema) answer->schema.emplace(tokenizer, *options.schema, end_tokens);
    begin(std::move(chosen));
    finish = generator.finish();
  }

  void start(std::vector<Token> prompt, bool continues_text, const TextOptions& options) {
    start(std::move(prompt), continues_text, options,
          [this](GenerateOptions chosen) { generator.start(prompt_tokens, std::move(chosen)); });
  }

  std::vector<Token> all_end_tokens() const {
    std::vector<Token> tokens = generator.end_tokens();
    std::ranges::copy(tokenizer.impl().end_tokens, std::back_inserter(tokens));
    return tokens;
  }

  void constrain(std::span<float> logits) {
    if (logits.size() != logit_count) {
      padding.emplace(tokenizer, std::ssize(logits), all_end_tokens());
      logit_count = logits.size();
    }
    padding->rule_out(logits);
    if (answer->schema) answer->schema->mask(logits);
  }

  std::string step() {
    finish = Finish::Cancelled;  // Unless the step succeeds.
    const std::optional<Token> token = generator.next();
    std::optional<Finish> reason = generator.finish();
    std::string piece;
    if (token) {
      answer_tokens.push_back(*token);
      // An end token need not be a special one.
      if (reason != Finish::End) piece = answer->detokenizer.add(*token);
      if (answer->schema && answer->schema->advance(*token)) reason = Finish::End;
    }
    if (reason) piece += answer->detokenizer.flush();
    piece = answer->stops.add(piece);
    if (reason) piece += answer->stops.flush();
    finish = answer->stops.has_stopped() ? Finish::Stop : reason;
    return piece;
  }

  Generator generator;
  const Tokenizer tokenizer;
  std::optional<size_t> logit_count = {};  ///< That `padding` is for.
  std::optional<text::Padding> padding = {};
  std::optional<Answer> answer = {};
  std::vector<Token> prompt_tokens = {};
  std::vector<Token> answer_tokens = {};
  std::optional<Finish> finish = Finish::End;
};

TextGenerator::TextGenerator(const Program& program, const SessionOptions& options,
                             const std::filesystem::path& tokenizer) {
  // Parsing a tokenizer takes about as long as preparing the model, so the two go on at once.
  std::future<Tokenizer> loading = std::async(std::launch::async, [&] {
    return tokenizer.empty() ? Tokenizer(program) : Tokenizer(read_tokenizer_files(tokenizer));
  });
  Generator generator(program, options);
  impl_ = std::make_unique<Impl>(std::move(generator), loading.get());
}

TextGenerator::TextGenerator(Generator generator, Tokenizer tokenizer)
    : impl_(std::make_unique<Impl>(std::move(generator), std::move(tokenizer))) {}

TextGenerator::TextGenerator(TextGenerator&& other) noexcept = default;
TextGenerator& TextGenerator::operator=(TextGenerator&& other) noexcept = default;
TextGenerator::~TextGenerator() = default;

void TextGenerator::start(std::string_view prompt, const TextOptions& options) {
  impl_->start(tokenizer().encode(prompt), !generator().has_encoder(), options);
}

void TextGenerator::start_chat(const std::vector<Message>& messages, const TextOptions& options,
                               std::string_view variables) {
  impl_->start(tokenizer().encode_chat(messages, variables), false, options);
}

void TextGenerator::start_audio(const TensorView& samples, const TextOptions& options) {
  impl_->start({}, false, options, [&](GenerateOptions chosen) {
    impl_->generator.start_audio(samples, std::move(chosen));
  });
}

std::optional<std::string> TextGenerator::next() {
  if (impl_->finish) return std::nullopt;
  return impl_->step();
}

std::optional<Finish> TextGenerator::finish() const { return impl_->finish; }
const std::vector<Token>& TextGenerator::prompt_tokens() const { return impl_->prompt_tokens; }
const std::vector<Token>& TextGenerator::answer_tokens() const { return impl_->answer_tokens; }
void TextGenerator::cancel() noexcept { impl_->generator.cancel(); }
const Generator& TextGenerator::generator() const { return impl_->generator; }
const Tokenizer& TextGenerator::tokenizer() const { return impl_->tokenizer; }

}  // namespace taper
