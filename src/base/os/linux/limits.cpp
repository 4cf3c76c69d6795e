#include "base/os/limits.h"

#include <unistd.h>

#include <algorithm>

#include "base/fork.h"
#include "base/os/linux/cgroups.h"

namespace taper::os {
namespace {

/// As they were when first asked for.
const CgroupLimits& own_cgroup_limits() {
  return made_once([] { return read_cgroup_limits("/"); });
}

}  // namespace

double cpu_quota() { return own_cgroup_limits().cores; }

int64_t usable_memory_bytes() {
  return std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                           own_cgroup_limits().memory_bytes);
}

}  // namespace taper::os
