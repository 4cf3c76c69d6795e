#pragma once

#include <string_view>
#include <vector>

#include "taper/text.h"

namespace taper::text {

/// What a model's makers recommend, from its `generation_config.json`.
class GenerationConfig {
 public:
  /// An empty text recommends nothing.
  explicit GenerationConfig(std::string_view json);

  /// The options, and the recommendations where those say nothing.
  Sampling sampling(const TextOptions& options) const;
  const std::vector<Token>& end_tokens() const { return end_tokens_; }

 private:
  bool samples_ = false;
  Sampling defaults_ = {.temperature = 1};
  std::vector<Token> end_tokens_;
};

}  // namespace taper::text
