#include "base/os/linux/topology.h"

#include <fstream>
#include <set>
#include <string>

namespace taper::os {

Topology::Topology(const std::filesystem::path& folder, int cpus) {
  // Where SMT is off, one file saves reading one for each CPU.
  if (int is_active = 1; std::ifstream(folder / "smt/active") >> is_active && is_active == 0)
    return;
  for (int cpu = 0; cpu < cpus; ++cpu) {
    // The list is in ascending order, such as "3,67" or "6-7".
    std::ifstream list(folder / ("cpu" + std::to_string(cpu)) / "topology/thread_siblings_list");
    int first = 0;
    first_siblings_.push_back(list >> first ? first : cpu);
  }
}

int Topology::count_cores(std::span<const int> cpus) const {
  std::set<int> cores;
  for (const int cpu : cpus)
    cores.insert(cpu < std::ssize(first_siblings_) ? first_siblings_[cpu] : cpu);
  return static_cast<int>(cores.size());
}

}  // namespace taper::os
