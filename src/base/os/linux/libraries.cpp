#include "base/os/libraries.h"

#include <dlfcn.h>

namespace taper::os {

void* open_library(const char* file_name) { return dlopen(file_name, RTLD_LAZY | RTLD_LOCAL); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string library_error() {
  const char* const message = dlerror();
  return message != nullptr ? message : "a symbol that is null";
}

}  // namespace taper::os
