// All that the commands print goes through here, since much of it quotes files.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "base/escape.h"
#include "tools/text/text.h"

namespace taper::cli {

/// As `fmt::print`, but with control characters escaped.
template <typename... Args>
void print_out(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}", escape_controls(fmt::format(format, std::forward<Args>(args)...)));
}

/// Likewise, to standard error.
template <typename... Args>
void print_err(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print(stderr, "{}", escape_controls(fmt::format(format, std::forward<Args>(args)...)));
}

/// A line for each.
inline void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) print_err("warning: {}\n", text::printable(warning));
}

}  // namespace taper::cli
