#include "base/os/limits.h"

#include <algorithm>

#include "base/os/windows/jobs.h"

namespace taper::os {
namespace {

/// Of the innermost job, which is the only one that a process can ask about. Zeros outside any.
template <typename Information>
Information own_job(JOBOBJECTINFOCLASS kind) {
  Information information{};
  const bool is_known =
      QueryInformationJobObject(nullptr, kind, &information, sizeof(information), nullptr);
  return is_known ? information : Information{};
}

}  // namespace

double cpu_quota() {
  return job_cores(
      own_job<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation),
      GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

int64_t usable_memory_bytes() {
  MEMORYSTATUSEX machine{};
  machine.dwLength = sizeof(machine);
  GlobalMemoryStatusEx(&machine);
  const auto job = own_job<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
  return std::min<int64_t>(machine.ullTotalPhys, job_memory_bytes(job));
}

}  // namespace taper::os
