// Reading the user's settings, from the environment and from small files.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>

namespace taper::download {

/// The value of the first of these variables that is set and not empty, or else `fallback`.
std::string environment(std::initializer_list<const char*> names, std::string fallback = "");

/// Whether it is `1`, `true`, `yes` or `on`, in any case.
bool is_true(const std::string& value);

/// The path with a leading `~/` expanded.
std::string in_home(const std::string& path);

/// A file's text, or "" if there is no such file.
std::string read_if_present(const std::filesystem::path& path);

}  // namespace taper::download
