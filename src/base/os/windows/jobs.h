// The limits that a job object puts on its processes. Windows containers are made of these.
#pragma once

#include <cstdint>

#include "base/os/windows/win32.h"

namespace taper::os {

/// The CPU time that the job may use, in cores, on a machine of so many logical processors.
/// Infinite if its rate is only a weight, or is not enforced.
double job_cores(const JOBOBJECT_CPU_RATE_CONTROL_INFORMATION& rate, int processors);

/// What one process may commit, or INT64_MAX.
int64_t job_memory_bytes(const JOBOBJECT_EXTENDED_LIMIT_INFORMATION& limits);

}  // namespace taper::os
