#include "base/os/windows/win32.h"

#include <array>

#include "base/check.h"
#include "base/paths.h"

namespace taper::os {

// `std::system_category` would give the text in the ANSI code page.
std::string error_text(DWORD code) {
  std::array<wchar_t, 1024> wide;
  // The largest width stands for no line breaks.
  const DWORD length = FormatMessageW(
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
      nullptr, code, 0, wide.data(), wide.size(), nullptr);
  if (length == 0) return fmt::format("Windows error {}", code);
  std::string text(3 * length, '\0');
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), length, text.data(), text.size(),
                                  nullptr, nullptr));
  text.erase(text.find_last_not_of(". \r\n") + 1);
  return text;
}

void fail_with_last_error(std::string_view action, const std::filesystem::path& path) {
  const DWORD code = GetLastError();
  fail(ErrorKind::Io, "cannot {} {}: {}", action, path_text(path), error_text(code));
}

std::wstring extended_path(const std::filesystem::path& path) {
  if (path.native().starts_with(LR"(\\?\)")) return path.native();
  // The prefix turns off the handling of "/", "." and "..", so that comes first.
  constexpr DWORD kLongestPath = 32767;
  std::wstring full(kLongestPath, L'\0');
  const DWORD length = GetFullPathNameW(path.c_str(), kLongestPath, full.data(), nullptr);
  if (length == 0 || length >= kLongestPath) return path.native();  // Opening it will say why.
  full.resize(length);
  if (full.starts_with(LR"(\\.\)") || full.starts_with(LR"(\\?\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

}  // namespace taper::os
