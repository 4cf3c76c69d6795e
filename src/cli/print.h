// All that the commands print goes through here, since much of it quotes files.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "base/escape.h"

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

}  // namespace taper::cli
