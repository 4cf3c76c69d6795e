#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace taper::os {

/// Which logical CPUs are SMT siblings.
class Topology {
 public:
  /// Reads CPUs 0 to `cpus - 1` from a folder laid out as /sys/devices/system/cpu.
  Topology(const std::filesystem::path& folder, int cpus);

  /// The physical cores that these CPUs are on. A CPU that the folder does not describe is a core.
  int count_cores(std::span<const int> cpus) const;

 private:
  /// For each CPU, the lowest-numbered CPU of its core.
  std::vector<int> first_siblings_;
};

}  // namespace taper::os
