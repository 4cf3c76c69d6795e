#pragma once

#include <span>
#include <string_view>

#include "taper/text.h"
#include "text/shim.h"

namespace taper::text {

/// Keeps one answer to a JSON schema.
class SchemaConstraint {
 public:
  SchemaConstraint(const Tokenizer& tokenizer, std::string_view schema,
                   std::span<const Token> end_tokens);

  /// Rules out the tokens that cannot come next.
  void mask(std::span<float> logits);
  /// Takes the token that was drawn, and returns whether the answer is complete with it.
  bool advance(Token token);

 private:
  shim::Owned<shim::Constraint> constraint_;
};

}  // namespace taper::text
