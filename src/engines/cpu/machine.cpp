#include "engines/cpu/machine.h"

#include <hwy/targets.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace taper::cpu {

Machine detect_machine(int threads) {
  // Arm's C library does not know the size. Most of its cores have at least this much.
  int64_t cache_bytes = int64_t{512} << 10;
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE); reported > 0) cache_bytes = reported;
#endif
  return {simd_facts(), threads, cache_bytes / int64_t{sizeof(float)}};
}

bool has_dot_products([[maybe_unused]] int64_t target) {
#ifdef __x86_64__
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  __get_cpuid_count(7, target == HWY_AVX2 ? 1 : 0, &a, &b, &c, &d);
  return (target == HWY_AVX2 ? a & bit_AVXVNNI : c & bit_AVX512VNNI) != 0;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace taper::cpu
