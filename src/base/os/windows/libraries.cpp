#include "base/os/libraries.h"

#include <fmt/core.h>

#include "base/os/windows/win32.h"
#include "base/paths.h"

namespace taper::os {
namespace {

/// Keeps `FreeLibrary` from unloading this code, which each thread that has used it runs as it
/// ends.
[[gnu::constructor]] void pin_own_module() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     reinterpret_cast<LPCWSTR>(&pin_own_module), &module);
}

thread_local std::string library_failure;

void* remember_failure(void* result, const char* name) {
  if (result == nullptr) library_failure = fmt::format("{}: {}", name, error_text(GetLastError()));
  return result;
}

}  // namespace

// The current folder and the PATH are not searched, since anyone might put a DLL there.
void* open_library(const char* file_name) {
  const std::filesystem::path path = path_from_text(file_name).make_preferred();
  return remember_failure(LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS),
                          file_name);
}

void* find_symbol(void* library, const char* name) {
  return remember_failure(
      reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name)), name);
}

std::string library_error() { return library_failure; }

}  // namespace taper::os
