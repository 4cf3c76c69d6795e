#include "base/os/windows/topology.h"

#include <algorithm>
#include <map>

#include "base/fork.h"

namespace taper::os {
namespace {

Topology read_topology() {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD size = 0;
  GetLogicalProcessorInformationEx(RelationAll, nullptr, &size);
  std::vector<std::byte> records(size);
  Topology topology;
  if (!GetLogicalProcessorInformationEx(RelationAll, reinterpret_cast<Record*>(records.data()),
                                        &size)) {
    return topology;
  }
  for (DWORD offset = 0; offset < size;) {
    const auto* record = reinterpret_cast<const Record*>(&records[offset]);
    if (record->Relationship == RelationProcessorCore) {
      topology.cores.push_back(record->Processor.GroupMask[0]);
    } else if (record->Relationship == RelationCache && record->Cache.Level == 2 &&
               record->Cache.CacheSize > 0 && !topology.l2_cache_bytes) {
      // The first is a performance core's. Efficiency cores share a larger one.
      topology.l2_cache_bytes = record->Cache.CacheSize;
    }
    offset += record->Size;
  }
  return topology;
}

}  // namespace

int Topology::count_cores(const GROUP_AFFINITY& affinity) const {
  return static_cast<int>(std::ranges::count_if(cores, [&](const GROUP_AFFINITY& core) {
    return core.Group == affinity.Group && (core.Mask & affinity.Mask) != 0;
  }));
}

std::vector<GROUP_AFFINITY> Topology::place_workers(int64_t workers, WORD callers_group) const {
  std::map<WORD, KAFFINITY> masks;
  std::vector<WORD> groups;
  for (const GROUP_AFFINITY& core : cores) {
    masks[core.Group] |= core.Mask;
    groups.insert(core.Group == callers_group ? groups.begin() : groups.end(), core.Group);
  }
  std::vector<GROUP_AFFINITY> places;
  for (int64_t thread = 1; thread <= workers && !groups.empty(); ++thread) {
    const WORD group = groups[thread % groups.size()];
    places.push_back({masks[group], group, {}});
  }
  return places;
}

const Topology& own_topology() {
  return made_once([] { return read_topology(); });
}

}  // namespace taper::os
