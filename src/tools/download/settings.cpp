#include "tools/download/settings.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/memory.h"

namespace taper::download {

std::string environment(std::initializer_list<const char*> names, std::string fallback) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool is_true(const std::string& value) {
  return std::ranges::any_of(std::array{"1", "true", "yes", "on"}, [&](const char* word) {
    return strcasecmp(value.c_str(), word) == 0;
  });
}

std::string in_home(const std::string& path) {
  return path.starts_with("~/") ? environment({"HOME"}) + path.substr(1) : path;
}

std::string read_if_present(const std::filesystem::path& path) {
  // People point these at /dev/null to turn them off.
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return "";
  return std::string(Bytes::map_file(path).text());
}

}  // namespace taper::download
