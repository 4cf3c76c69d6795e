#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "taper/export.h"

namespace taper {

enum class ErrorKind : uint8_t {
  InvalidFile,      ///< A file is damaged, or is not what it should be.
  Unsupported,      ///< A model is valid, but needs what taper lacks, or passes a limit.
  InvalidArgument,  ///< The caller passed a wrong input or option.
  Io,               ///< The system could not read or write a file.
  Device,           ///< A device is absent or failed.
  Cancelled,        ///< `Session::cancel` stopped the call.
};

/// Every failure that the library reports, apart from `std::bad_alloc`.
class TAPER_API Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message, std::string location = {}, std::string help = {});

  ErrorKind kind() const { return kind_; }
  /// What was wrong.
  const std::string& message() const { return message_; }
  /// The line of the user's model that is at fault, or "".
  const std::string& location() const { return location_; }
  /// What to do about it, or "".
  const std::string& help() const { return help_; }
  /// All three, laid out for a terminal.
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  ErrorKind kind_;
  std::string message_;
  std::string location_;
  std::string help_;
  std::string text_;
};

}  // namespace taper
