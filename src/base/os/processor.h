// What the processor has, beyond the instruction sets that Highway detects.
#pragma once

#include <cstdint>
#include <optional>

namespace taper::os {

/// The size of one core's second-level cache, if the system knows it.
std::optional<int64_t> l2_cache_bytes();

enum class CpuFeature : uint8_t { AvxVnni, Avx512Vnni, ArmDotProduct, ArmInt8Matrices };

/// On x86 this does not say that the system saves the registers, so check the base instruction set.
bool has_cpu_feature(CpuFeature feature);

/// Tells the core that this thread is waiting for another.
inline void pause_in_spin_loop() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace taper::os
