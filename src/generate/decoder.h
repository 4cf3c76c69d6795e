#pragma once

#include <span>
#include <string>
#include <vector>

#include "generate/step.h"

namespace taper::generate {

/// The method that takes a single token. Throws if there is none.
size_t decoding_method(const Program& program);

/// What a constant method gives, or nothing if the program has no such method.
std::vector<int64_t> read_constant(const Program& program, Session& session,
                                   const std::string& name);

/// A language model as a function from tokens to the next one's logits. It knows which tokens the
/// session's state stands for, and computes only the rest.
class Decoder {
 public:
  /// The session must be in its initial state, and must outlive this.
  Decoder(const Program& program, Session& session);

  int64_t context_length() const { return context_length_; }

  /// Keeps as much of the state as `prompt` can use, and prepares the first call.
  void start(std::span<const Token> prompt);
  /// Keeps nothing.
  void forget() { keep(0); }
  /// `tokens` is the prompt, and then longer with each call. The logits are the caller's until the
  /// next call.
  std::span<float> logits_after(std::span<const Token> tokens);

 private:
  void keep(int64_t count);
  /// The tokens of the next call.
  std::span<const Token> next_chunk(std::span<const Token> tokens) const;
  Step& step_for(std::span<const Token> chunk);

  Session& session_;
  Step decode_;
  Step prefill_;
  bool has_cache_;
  /// Whether a call at an earlier position overwrites all trace of the tokens from there on. That
  /// is false of a recurrent state and of a ring buffer, so it is never assumed.
  bool can_rewind_;
  int64_t context_length_;
  int64_t longest_chunk_;
  std::vector<Token> cached_;
  std::vector<float> logits_;
};

}  // namespace taper::generate
