#include "base/shared_library.h"

#include <utility>

#include "base/os/libraries.h"
#include "taper/error.h"

namespace taper {

SharedLibrary::SharedLibrary(const char* file_name, std::string help)
    : help_(std::move(help)), handle_(require_found(os::open_library(file_name))) {}

SharedLibrary::Function SharedLibrary::function(const char* name) const {
  return {require_found(os::find_symbol(handle_, name))};
}

void* SharedLibrary::require_found(void* result) const {
  if (result != nullptr) return result;
  throw Error(ErrorKind::Io, "cannot load " + os::library_error(), "", help_);
}

}  // namespace taper
