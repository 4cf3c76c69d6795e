// The Windows API, and what all its callers need.
#pragma once

// Each layer is one translation unit, so these keep most of its macros from the other sources.
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOUSER
#include <windows.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace taper::os {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// The portable headers hold a handle as a number.
inline HANDLE as_handle(intptr_t number) {
  return reinterpret_cast<HANDLE>(number);  // NOLINT(performance-no-int-to-ptr)
}

/// What Windows says of an error code, as UTF-8.
std::string error_text(DWORD code);

/// Reports `GetLastError()` as "cannot <action> <path>: <reason>".
[[noreturn]] void fail_with_last_error(std::string_view action, const std::filesystem::path& path);

/// The absolute form of a path that may be longer than 260 characters in any application.
std::wstring extended_path(const std::filesystem::path& path);

}  // namespace taper::os
