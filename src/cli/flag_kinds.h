// What the commands' flags have in common.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

namespace taper::cli {

inline constexpr int kFailure = 1;
inline constexpr int kUsageError = 2;

/// An unset shell variable must not read as "no output".
inline std::string require_text(const std::string& text) {
  return text.empty() ? "it is empty" : "";
}

inline CLI::Option* add_path(CLI::App& command, const std::string& flag, std::string& path,
                             const std::string& description) {
  return command.add_option(flag, path, description)->check(require_text)->type_name("FILE");
}

inline CLI::Option* add_seconds(CLI::App& command, const std::string& flag,
                                std::optional<double>& seconds, const std::string& description) {
  const auto require_seconds = [](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return !text.empty() && value >= 0 && value <= 86400 ? "" : "it must be from 0 to 86400";
  };
  return command.add_option(flag, seconds, description)
      ->check(require_seconds)
      ->type_name("SECONDS");
}

}  // namespace taper::cli
