// Reading the files that come with a language model, and those that people write.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "taper/error.h"

namespace taper::text {

using Json = nlohmann::ordered_json;

inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kTokenizerConfig = "tokenizer_config.json";
inline constexpr const char* kGenerationConfig = "generation_config.json";

/// An empty text is an empty object. Errors are of that kind, and call the text `name`.
Json parse_object(std::string_view text, ErrorKind kind, std::string_view name);

/// A file or a pipe as UTF-8, with no byte order mark, and with "\n" at the ends of lines.
std::string read_text(const std::filesystem::path& path);

}  // namespace taper::text
