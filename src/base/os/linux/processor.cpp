#include "base/os/processor.h"

#include <unistd.h>

#ifdef __x86_64__
#include "base/os/cpuid.h"
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace taper::os {

std::optional<int64_t> l2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE  // Only glibc has it, and on Arm it reports 0.
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#endif
  return std::nullopt;
}

bool has_cpu_feature([[maybe_unused]] CpuFeature feature) {
#ifdef __x86_64__
  return cpuid_shows(feature);
#elif defined(__aarch64__)
  return (feature == CpuFeature::ArmDotProduct && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) ||
         (feature == CpuFeature::ArmInt8Matrices && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0);
#else
  return false;
#endif
}

}  // namespace taper::os
