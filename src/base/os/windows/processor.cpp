#include "base/os/processor.h"

#include "base/os/cpuid.h"
#include "base/os/windows/topology.h"

namespace taper::os {

std::optional<int64_t> l2_cache_bytes() { return own_topology().l2_cache_bytes; }

bool has_cpu_feature(CpuFeature feature) { return cpuid_shows(feature); }

}  // namespace taper::os
