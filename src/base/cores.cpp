#include "base/cores.h"

#include <algorithm>

#include "base/os/limits.h"
#include "base/os/threads.h"

namespace taper {

int available_cores() {
  // SMT siblings share the vector units that a kernel keeps busy. Idle workers spin, so one more
  // than the quota covers would get the whole group throttled.
  const double cores = std::min<double>(os::allowed_physical_cores(), os::cpu_quota());
  return std::max(1, static_cast<int>(cores));
}

}  // namespace taper
