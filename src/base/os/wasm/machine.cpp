// What a module can know of the machine, which is little.
#include <emscripten/heap.h>

#include <limits>

#include "base/os/libraries.h"
#include "base/os/limits.h"
#include "base/os/processor.h"

namespace taper::os {

double cpu_quota() { return std::numeric_limits<double>::infinity(); }
int64_t usable_memory_bytes() { return emscripten_get_heap_max(); }

std::optional<int64_t> l2_cache_bytes() { return std::nullopt; }
bool has_cpu_feature(CpuFeature /*feature*/) { return false; }

void* open_library(const char* /*file_name*/) { return nullptr; }
void* find_symbol(void* /*library*/, const char* /*name*/) { return nullptr; }
std::string library_error() { return "WebAssembly has no shared libraries"; }

}  // namespace taper::os
