// Generating text. This is the optional library taper::text.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "taper/generate.h"

namespace taper {

/// By name: `tokenizer.json`, and optionally `tokenizer_config.json` and `generation_config.json`.
using TokenizerFiles = std::map<std::string, std::string>;

/// From a Hugging Face model's folder, or from a `tokenizer.json` and the files beside it.
TAPER_API TokenizerFiles read_tokenizer_files(const std::filesystem::path& path);

struct Message {
  /// Such as "system", "user" or "assistant".
  std::string role;
  std::string content;
  /// A JSON object with fields that add to those or replace them, such as `tool_calls`.
  std::string fields = {};
};

/// A Hugging Face tokenizer and chat template. It is cheap to copy, and threads may share it.
class TAPER_API Tokenizer {
 public:
  explicit Tokenizer(const TokenizerFiles& files);
  /// From the files that the program holds.
  explicit Tokenizer(const Program& program);

  /// With the special tokens that the tokenizer puts around a text, and any that the text names.
  std::vector<Token> encode(std::string_view text) const;
  bool has_chat_template() const;
  /// The conversation, up to where the assistant answers. A message cannot name special tokens: it
  /// stays text. `variables` is a JSON object for the template, with `tools` for example.
  std::vector<Token> encode_chat(std::span<const Message> messages,
                                 std::string_view variables = {}) const;
  /// Without special tokens.
  std::string decode(std::span<const Token> tokens) const;

  /// For the library itself.
  struct __attribute__((visibility("hidden"))) Impl;
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

struct TextOptions {
  /// As in `Sampling`. What is left out comes from `generation_config.json`. Unless that samples,
  /// the likeliest token is taken if none of the first four is given.
  std::optional<float> temperature = {};
  std::optional<int64_t> top_k = {};
  std::optional<float> top_p = {};
  std::optional<float> min_p = {};
  std::optional<float> repeat_penalty = {};
  std::optional<uint64_t> seed = {};

  std::optional<int64_t> max_tokens = {};
  /// Goes on past end tokens, unless there is a schema.
  bool ignore_eos = false;
  /// The answer ends before the first of these.
  std::vector<std::string> stop = {};
  /// A JSON schema. An answer that finishes with `Finish::End` is then valid JSON of it.
  std::optional<std::string> schema = {};
};

/// A `Generator` with a `Tokenizer`.
///
///     generator.start_chat({{"user", "Why is the sky blue?"}});
///     while (const std::optional<std::string> piece = generator.next()) std::cout << *piece;
class TAPER_API TextGenerator {
 public:
  /// `tokenizer` is for `read_tokenizer_files`. If it is empty, the program must hold the files.
  explicit TextGenerator(const Program& program, const SessionOptions& options = {},
                         const std::filesystem::path& tokenizer = {});
  TextGenerator(Generator generator, Tokenizer tokenizer);
  TextGenerator(TextGenerator&& other) noexcept;
  TextGenerator& operator=(TextGenerator&& other) noexcept;
  ~TextGenerator();

  /// Each of these begins an answer, as in `Generator`. This one continues the text.
  void start(std::string_view prompt, const TextOptions& options = {});
  /// As `Tokenizer::encode_chat` takes them.
  void start_chat(const std::vector<Message>& messages, const TextOptions& options = {},
                  std::string_view variables = {});
  void start_audio(const TensorView& samples, const TextOptions& options = {});

  /// Generates one token, and gives the text that is certain by then. That is whole characters,
  /// which cannot be the start of a stop string, so it may be empty. Nothing marks the end.
  std::optional<std::string> next();
  /// Nothing while an answer is under way.
  std::optional<Finish> finish() const;
  /// Of the latest answer.
  const std::vector<Token>& prompt_tokens() const;
  const std::vector<Token>& answer_tokens() const;

  /// As `Generator::cancel`.
  void cancel() noexcept;

  const Generator& generator() const;
  const Tokenizer& tokenizer() const;

 private:
  struct __attribute__((visibility("hidden"))) Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace taper
