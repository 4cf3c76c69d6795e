// Shared libraries that are opened at run time.
#pragma once

#include <string>

namespace taper::os {

/// These return null on failure.
void* open_library(const char* file_name);
void* find_symbol(void* library, const char* name);

/// Why this thread's last call of those failed, as "<file>: <reason>".
std::string library_error();

}  // namespace taper::os
