#include "base/os/windows/jobs.h"

#include <algorithm>
#include <limits>

namespace taper::os {

double job_cores(const JOBOBJECT_CPU_RATE_CONTROL_INFORMATION& rate, int processors) {
  // MinGW lacks JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE, and MaxRate, the high half of CpuRate.
  constexpr DWORD kMinMaxRate = 0x10;
  constexpr double kWholeMachine = 10'000;
  const auto has = [&](DWORD flag) { return (rate.ControlFlags & flag) != 0; };
  if (has(JOB_OBJECT_CPU_RATE_CONTROL_ENABLE)) {
    if (has(kMinMaxRate)) return HIWORD(rate.CpuRate) * processors / kWholeMachine;
    if (has(JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) && !has(JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED))
      return rate.CpuRate * processors / kWholeMachine;
  }
  return std::numeric_limits<double>::infinity();
}

int64_t job_memory_bytes(const JOBOBJECT_EXTENDED_LIMIT_INFORMATION& limits) {
  const DWORD flags = limits.BasicLimitInformation.LimitFlags;
  SIZE_T bytes = INT64_MAX;
  if ((flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0)
    bytes = std::min(bytes, limits.ProcessMemoryLimit);
  if ((flags & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0) bytes = std::min(bytes, limits.JobMemoryLimit);
  return static_cast<int64_t>(bytes);
}

}  // namespace taper::os
