// Generating tokens with a language model. taper/text.h does the same with text.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "taper/runtime.h"

namespace taper {

using Token = int64_t;

/// How a token is drawn. The rules apply in this order, as they do in Hugging Face's transformers.
struct Sampling {
  /// Divides the positive logits of the tokens so far, and multiplies their negative ones.
  float repeat_penalty = 1;
  /// 0 takes the likeliest token.
  float temperature = 0;
  /// Keeps this many of the likeliest tokens, and any that tie with the last. 0 keeps all.
  int64_t top_k = 0;
  /// Keeps the fewest tokens whose probabilities add up to this.
  float top_p = 1;
  /// Keeps the tokens that are at least this likely, as a share of the likeliest.
  float min_p = 0;
  /// Without one, each answer differs.
  std::optional<uint64_t> seed = {};
};

struct GenerateOptions {
  Sampling sampling = {};
  std::optional<int64_t> max_tokens = {};
  /// The tokens that end an answer. By default the program's `end_tokens()`.
  std::optional<std::vector<Token>> end_tokens = {};
  /// May change the logits before each token is drawn. Minus infinity rules a token out.
  std::function<void(std::span<float> logits)> constrain = {};
};

/// Why an answer ended.
enum class Finish : uint8_t {
  End,   ///< It is complete.
  Stop,  ///< Its text reached a stop string.
  MaxTokens,
  ContextFull,
  Cancelled,
};

/// "end", "stop", "max_tokens", "context_full" or "cancelled".
TAPER_API std::string_view to_string(Finish finish);

/// Drives a program that follows ExecuTorch's convention for language models. The cache lasts from
/// one answer to the next, so only the new part of a prompt is computed.
///
///     generator.start(prompt, {.max_tokens = 100});
///     while (const std::optional<Token> token = generator.next()) use(*token);
///
/// It is for one thread at a time, apart from `cancel`, and stays usable after any error.
class TAPER_API Generator {
 public:
  explicit Generator(const Program& program, const SessionOptions& options = {});
  /// Takes over a new session of the program, such as one from `Session::spawn`.
  Generator(const Program& program, Session session);
  Generator(Generator&& other) noexcept;
  Generator& operator=(Generator&& other) noexcept;
  ~Generator();

  /// Begins an answer, and drops any that is under way. If the program has an encoder, the prompt
  /// goes to that. This only prepares: the first `next` computes the prompt.
  void start(std::span<const Token> prompt, GenerateOptions options = {});
  /// The same for an encoder of audio: float32[N] of one channel, at `sample_rate()`.
  void start_audio(const TensorView& samples, GenerateOptions options = {});

  /// The next token, which may be an end token, or nothing once the answer has ended.
  std::optional<Token> next();
  /// Nothing while an answer is under way.
  std::optional<Finish> finish() const;

  /// Ends the answer before the next kernel. Any thread or signal handler may call it.
  void cancel() noexcept;

  /// The most tokens that the model can attend to.
  int64_t context_length() const;
  /// From `get_eos_ids`.
  const std::vector<Token>& end_tokens() const;
  bool has_encoder() const;
  /// In Hz, or 0 if the program takes no audio.
  int64_t sample_rate() const;

 private:
  struct __attribute__((visibility("hidden"))) Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace taper
