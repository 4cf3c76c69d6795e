#include "engines/cpu/machine.h"

#include <hwy/targets.h>

#include "base/os/processor.h"

namespace taper::cpu {

Machine detect_machine(int threads) {
  // Arm's C library does not know the size. Most of its cores have at least this much.
  const int64_t cache_bytes = os::l2_cache_bytes().value_or(int64_t{512} << 10);
  return {simd_facts(), threads, cache_bytes / int64_t{sizeof(float)}};
}

bool has_dot_products(int64_t target) {
  if (target == HWY_AVX2) return os::has_cpu_feature(os::CpuFeature::AvxVnni);
  if (target == HWY_NEON) return os::has_cpu_feature(os::CpuFeature::ArmDotProduct);
  return target == HWY_AVX3 && os::has_cpu_feature(os::CpuFeature::Avx512Vnni);
}

}  // namespace taper::cpu
