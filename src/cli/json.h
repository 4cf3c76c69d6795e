#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace taper::cli {

using Json = nlohmann::ordered_json;

/// Names in a file may be invalid UTF-8, or hold controls that JSON itself would not escape.
inline std::string json_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { fmt::print("{}\n", json_text(json)); }

}  // namespace taper::cli
