// What the machine has, within the limits of the container or job that this process runs in.
#pragma once

#include <cstdint>

namespace taper::os {

/// The CPU time that the process may use, in cores. Infinite without a quota.
double cpu_quota();

int64_t usable_memory_bytes();

}  // namespace taper::os
