#include "base/os/processor.h"

#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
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
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  __get_cpuid_count(7, feature == CpuFeature::AvxVnni ? 1 : 0, &a, &b, &c, &d);
  return (feature == CpuFeature::AvxVnni && (a & bit_AVXVNNI) != 0) ||
         (feature == CpuFeature::Avx512Vnni && (c & bit_AVX512VNNI) != 0);
#elif defined(__aarch64__)
  return (feature == CpuFeature::ArmDotProduct && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) ||
         (feature == CpuFeature::ArmInt8Matrices && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0);
#else
  return false;
#endif
}

}  // namespace taper::os
