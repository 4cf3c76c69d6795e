#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/text.h"
#include "text/files.h"
#include "text/generation_config.h"
#include "text/shim.h"

namespace taper {

struct Tokenizer::Impl {
  /// The contents of the three files, of which the last two may be empty.
  Impl(std::string_view tokenizer_json, std::string_view config_json,
       std::string_view generation_json);

  text::shim::Owned<text::shim::Tokenizer> tokenizer;
  text::GenerationConfig generation;
  std::optional<std::string> chat_template;
  /// For the template: `bos_token`, `eos_token` and so on.
  text::Json special_tokens = text::Json::object();
  /// All that the files name.
  std::vector<Token> end_tokens;
};

}  // namespace taper
