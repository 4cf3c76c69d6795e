// Paths in messages and in the C API are UTF-8. On Windows, `std::filesystem::path` would convert
// them from and to the ANSI code page. Elsewhere any bytes pass unchanged.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace taper {

std::string path_text(const std::filesystem::path& path);
std::filesystem::path path_from_text(std::string_view text);

}  // namespace taper
