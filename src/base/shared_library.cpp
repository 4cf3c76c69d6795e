#include "base/shared_library.h"

#include <dlfcn.h>

#include <utility>

#include "taper/error.h"

namespace taper {

SharedLibrary::SharedLibrary(const char* file_name, std::string help)
    : help_(std::move(help)), handle_(require_found(dlopen(file_name, RTLD_LAZY | RTLD_LOCAL))) {}

SharedLibrary::Function SharedLibrary::function(const char* name) const {
  return {require_found(dlsym(handle_, name))};
}

void* SharedLibrary::require_found(void* result) const {
  if (result != nullptr) return result;
  throw Error(ErrorKind::Io, std::string("cannot load ") + dlerror(), "", help_);
}

}  // namespace taper
