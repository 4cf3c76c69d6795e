#include "base/check.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/escape.h"

namespace taper {

// Any part may quote a file or a server, and applications print errors as they are.
// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is exported.
Error::Error(ErrorKind kind, std::string message, std::string location, std::string help)
    : kind_(kind),
      message_(escape_controls(message)),
      location_(escape_controls(location)),
      help_(escape_controls(help)),
      text_(message_) {
  if (!location_.empty()) text_ += "\n  at " + location_;
  if (!help_.empty()) text_ += "\n  help: " + help_;
}

void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void fail_with_errno(std::string_view action, std::string_view path) {
  fail(ErrorKind::Io, "cannot {} {}: {}", action, path, std::generic_category().message(errno));
}

void reject_damage(std::string message) {
  throw Error(ErrorKind::InvalidFile, std::move(message), "",
              "copy or download it again; if it was changed on purpose, pass --no-verify");
}

Error with_context(const Error& error, std::string_view context) {
  return {error.kind(), fmt::format("{}: {}", context, error.message()), error.location(),
          error.help()};
}

}  // namespace taper
