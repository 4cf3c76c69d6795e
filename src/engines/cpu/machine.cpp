#include "engines/cpu/machine.h"

#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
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

#ifdef __x86_64__
FlushSubnormals::FlushSubnormals() : saved_(_mm_getcsr()) {
  constexpr uint32_t kFlushResults = 0x8000;
  constexpr uint32_t kFlushOperands = 0x0040;
  _mm_setcsr(saved_ | kFlushResults | kFlushOperands);
}
FlushSubnormals::~FlushSubnormals() { _mm_setcsr(saved_); }
#else
FlushSubnormals::FlushSubnormals() = default;
FlushSubnormals::~FlushSubnormals() = default;
#endif

}  // namespace taper::cpu
