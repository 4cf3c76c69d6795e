#pragma once

#include <span>
#include <vector>

#include "taper/text.h"

namespace taper::text {

/// The logits past the tokenizer's last token, with which many models round up their vocabulary.
class Padding {
 public:
  /// For a model with this many logits. `end_tokens` need no text, so they are never padding.
  /// Throws if the model and the tokenizer differ by more tokens than padding explains.
  Padding(const Tokenizer& tokenizer, int64_t logit_count, std::span<const Token> end_tokens);

  /// Throws if the model prefers padding to every other token, which no trained one does.
  void rule_out(std::span<float> logits) const;

 private:
  std::vector<Token> tokens_;
};

}  // namespace taper::text
