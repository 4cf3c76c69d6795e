// What an x86 processor says of itself, which is the same under every system.
#pragma once

#include <cpuid.h>

#include "base/os/processor.h"

namespace taper::os {

inline bool cpuid_shows(CpuFeature feature) {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  __get_cpuid_count(7, feature == CpuFeature::AvxVnni ? 1 : 0, &a, &b, &c, &d);
  return (feature == CpuFeature::AvxVnni && (a & bit_AVXVNNI) != 0) ||
         (feature == CpuFeature::Avx512Vnni && (c & bit_AVX512VNNI) != 0);
}

}  // namespace taper::os
