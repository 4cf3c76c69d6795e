// Cores and caches. Windows divides more than 64 logical processors into groups, and an affinity
// is a mask within one group.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/os/windows/win32.h"

namespace taper::os {

struct Topology {
  /// The cores that have a logical processor in the affinity.
  int count_cores(const GROUP_AFFINITY& affinity) const;
  /// An affinity for each worker, of a whole group. Each group gets a thread for each of its cores,
  /// and the caller's fills first.
  std::vector<GROUP_AFFINITY> place_workers(int64_t workers, WORD callers_group) const;

  /// The logical processors of each physical core.
  std::vector<GROUP_AFFINITY> cores;
  std::optional<int64_t> l2_cache_bytes;
};

/// As it was when first asked for.
const Topology& own_topology();

}  // namespace taper::os
