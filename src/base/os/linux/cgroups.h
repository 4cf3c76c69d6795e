// The limits that Linux's control groups put on this process, in a container or outside one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace taper::os {

/// The tightest of each, over the process's groups and their ancestors, in version 1 and 2.
struct CgroupLimits {
  double cores = std::numeric_limits<double>::infinity();
  int64_t memory_bytes = INT64_MAX;
};

/// Reads `proc/self` below `root`, and the mounts that it lists.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root);

}  // namespace taper::os
