#include "engines/cpu/machine.h"

#include <hwy/targets.h>

#include <algorithm>

#include "base/os/processor.h"
#include "engines/cpu/kernels/wasm_host.h"

namespace taper::cpu {

Machine detect_machine(int threads) {
  // Arm's C library does not know the size. Most of its cores have at least this much.
  const int64_t cache_bytes = os::l2_cache_bytes().value_or(int64_t{512} << 10);
  const SimdFacts simd = simd_facts();
  const bool has_dots =
      std::min(dot_products(simd.target), most_dot_products.load()) != DotProducts::None;
  Machine machine{simd, threads, cache_bytes / int64_t{sizeof(float)}, 1};
  const WasmHost host = wasm_host();
  const bool is_x86 = simd.target == HWY_AVX3 || simd.target == HWY_AVX2 || simd.target == HWY_SSE4;
  if (is_x86 || host.is_x86) machine.int16_speed = has_dots ? 2 : 1.5;
  if (is_x86 || host.byte_products == ByteProducts::Unsigned) machine.int8_sums = Int8Sums::InInt16;
  if (has_dots) machine.int8_sums = Int8Sums::InInt32;
  return machine;
}

DotProducts dot_products(int64_t target) {
  using enum os::CpuFeature;
  if (os::has_cpu_feature(ArmInt8Matrices)) return DotProducts::OfMatrices;
  const bool has_some = (target == HWY_AVX2 && os::has_cpu_feature(AvxVnni)) ||
                        (target == HWY_AVX3 && os::has_cpu_feature(Avx512Vnni)) ||
                        os::has_cpu_feature(ArmDotProduct) ||
                        wasm_host().byte_products == ByteProducts::Signed;
  return has_some ? DotProducts::OfVectors : DotProducts::None;
}

}  // namespace taper::cpu
