// Ways to raise taper::Error.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "taper/error.h"

namespace taper {

[[noreturn]] void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw_formatted(kind, format, fmt::make_format_args(args...));
}

/// The file, or the graph made from it, breaks a rule.
template <typename... Args>
[[noreturn]] void invalid(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_formatted(ErrorKind::InvalidFile, format, fmt::make_format_args(args...));
}

/// The model is valid, but taper cannot take it.
template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_formatted(ErrorKind::Unsupported, format, fmt::make_format_args(args...));
}

/// Calls `invalid` unless the condition holds. The arguments are evaluated either way.
template <typename... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) invalid<Args...>(format, args...);
}

/// Reports `errno` as "cannot <action> <path>: <reason>".
[[noreturn]] void fail_with_errno(std::string_view action, std::string_view path);

/// The file does not match its checksums.
[[noreturn]] void reject_damage(std::string message);

/// The error with "<context>: " before its message.
Error with_context(const Error& error, std::string_view context);

}  // namespace taper
