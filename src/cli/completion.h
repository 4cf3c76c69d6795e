#pragma once

#include <CLI/CLI.hpp>
#include <span>
#include <string>
#include <vector>

namespace taper::cli {

/// What the last of the words after `taper` could become. Nothing if it is a file's name.
/// The scripts in completions/ ask through `taper --complete WORD...`.
std::vector<std::string> complete(const CLI::App& app, std::span<char* const> words);

}  // namespace taper::cli
