#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace taper::cli {

using Json = nlohmann::ordered_json;

/// Names in a file may be invalid UTF-8, or hold controls that JSON itself would not escape.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { fmt::print("{}\n", json_text(json)); }

}  // namespace taper::cli
