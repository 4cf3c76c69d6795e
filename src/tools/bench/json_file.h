#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

namespace taper::bench {

using Json = nlohmann::ordered_json;

/// Reads a JSON object. Errors name the file.
Json read_json_object(const std::filesystem::path& path);

/// JSON as text that ends in a line feed. Bytes that are not UTF-8, as a command may print, are
/// replaced.
std::string json_text(const Json& json, int indent = -1);

/// A member of an object, which must be there and be of that type. `owner` names the object.
const Json& member(const Json& object, const std::string& key, Json::value_t type,
                   std::string_view owner);

}  // namespace taper::bench
