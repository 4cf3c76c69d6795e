#include "base/paths.h"

#include "base/check.h"

namespace taper {

std::string path_text(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

std::filesystem::path path_from_text(std::string_view text) try {
  return std::u8string(text.begin(), text.end());
} catch (const std::system_error&) {
  fail(ErrorKind::InvalidArgument, "the path {} is not UTF-8", text);
}

}  // namespace taper
