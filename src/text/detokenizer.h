#pragma once

#include <span>
#include <string>
#include <vector>

#include "taper/text.h"

namespace taper::text {

/// Turns tokens into text as they come. A token's text depends on those before it, and a character
/// may take several, so it decodes a short window and gives what that has gained.
class Detokenizer {
 public:
  /// `before` is what the text continues. The tokenizer must outlive this.
  Detokenizer(const Tokenizer& tokenizer, std::span<const Token> before);

  /// Whole characters.
  std::string add(Token token);
  /// The rest, with U+FFFD for a character that was cut short.
  std::string flush() const { return gain(tokenizer_->decode(window_)); }

 private:
  std::string gain(const std::string& decoded) const;

  const Tokenizer* tokenizer_;
  std::vector<Token> window_;
  /// The start of the window that was given already.
  size_t given_tokens_ = 0;
  std::string given_text_;
};

}  // namespace taper::text
