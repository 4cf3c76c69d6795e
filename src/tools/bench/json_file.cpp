#include "tools/bench/json_file.h"

#include "base/check.h"
#include "base/memory.h"

namespace taper::bench {
namespace {

/// Copying and printing recurse. Real files nest six deep.
constexpr int kDeepestNesting = 100;

}  // namespace

Json read_json_object(const std::filesystem::path& path) {
  const Bytes file = Bytes::map_file(path);
  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    require(depth <= kDeepestNesting, "{}: it nests over {} deep", path.native(), kDeepestNesting);
    return true;
  };
  try {
    Json json = Json::parse(file.text(), limit_depth);
    require(json.is_object(), "{}: it holds a JSON {}, not an object", path.native(),
            json.type_name());
    return json;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    invalid("{}: it is not valid JSON in UTF-8: {}", path.native(),
            reason.substr(reason.find(' ') + 1));
  }
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

const Json& member(const Json& object, const std::string& key, Json::value_t type,
                   std::string_view owner) {
  require(object.contains(key), "{} has no '{}'", owner, key);
  const Json& value = object.at(key);
  const std::string_view wanted = Json(type).type_name();
  require(value.type_name() == wanted, "'{}' of {} is a JSON {}, where {} {} is expected", key,
          owner, value.type_name(),
          type == Json::value_t::array || type == Json::value_t::object ? "an" : "a", wanted);
  return value;
}

}  // namespace taper::bench
