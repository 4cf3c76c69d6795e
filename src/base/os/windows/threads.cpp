#include "base/os/threads.h"

#include <pthread.h>

#include <optional>

#include "base/os/windows/topology.h"

namespace taper::os {
namespace {

WORD group_of_this_thread() {
  GROUP_AFFINITY affinity{};
  GetThreadGroupAffinity(GetCurrentThread(), &affinity);
  return affinity.Group;
}

/// The processors that the process is confined to, as by `start /affinity` or a job, if it is.
std::optional<GROUP_AFFINITY> confinement() {
  // Both are of one group, or zero in a process that spans several.
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  if (!GetProcessAffinityMask(GetCurrentProcess(), &process, &system) || process == system)
    return std::nullopt;
  return GROUP_AFFINITY{process, group_of_this_thread(), {}};
}

}  // namespace

int allowed_physical_cores() {
  const std::optional<GROUP_AFFINITY> allowed = confinement();
  return allowed ? own_topology().count_cores(*allowed)
                 : static_cast<int>(own_topology().cores.size());
}

// A new thread has the process's affinity already. But before Windows 11 it stays in one group.
void spread_over_cores(std::span<std::thread> workers) {
  if (confinement()) return;
  const WORD own = group_of_this_thread();
  const std::vector<GROUP_AFFINITY> places = own_topology().place_workers(std::ssize(workers), own);
  for (size_t k = 0; k < places.size(); ++k) {
    if (places[k].Group != own)
      SetThreadGroupAffinity(pthread_gethandle(workers[k].native_handle()), &places[k], nullptr);
  }
}

// `std::atomic::wait` is no use here: MinGW's libstdc++ 12 can miss a notification, and wakes the
// waiters of other addresses with it.
void sleep_while(std::atomic<uint32_t>& flag) {
  uint32_t set = 1;
  while (flag == set) WaitOnAddress(&flag, &set, sizeof(set), INFINITE);
}

void wake_sleeper(std::atomic<uint32_t>& flag) { WakeByAddressSingle(&flag); }

void call_around_forks(void (* /*before*/)(), void (* /*in_parent*/)(),
                       void (* /*in_child*/)()) noexcept {}

int64_t process_id() { return GetCurrentProcessId(); }

}  // namespace taper::os
