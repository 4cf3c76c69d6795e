#include "base/cores.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/cgroups.h"

namespace taper {
namespace {

/// Thread 0 is the caller. The mask is empty if the machine has more cores than it can hold.
cpu_set_t mask_of(pid_t thread) {
  cpu_set_t mask{};
  sched_getaffinity(thread, sizeof(mask), &mask);
  return mask;
}

template <typename Signature>
Signature* loaded_function(const char* name) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

/// Under OMP_PROC_BIND, the OpenMP that PyTorch loads pins the main thread to its first place. Its
/// places together are then what is left of the mask that the process started with.
cpu_set_t undo_openmp_pinning(const cpu_set_t& main) {
  auto* const count_places = loaded_function<int()>("omp_get_num_places");
  auto* const count_cores = loaded_function<int(int)>("omp_get_place_num_procs");
  auto* const list_cores = loaded_function<void(int, int*)>("omp_get_place_proc_ids");
  if (count_places == nullptr || count_cores == nullptr || list_cores == nullptr) return main;
  cpu_set_t all{};
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> cores(count_cores(place));
    list_cores(place, cores.data());
    for (const int core : cores) CPU_SET(core, &all);
    if (place == 0 && !CPU_EQUAL(&all, &main)) return main;
  }
  CPU_OR(&all, &all, &main);
  return all;
}

/// Linux keeps a mask for each thread. The main one's is what `taskset` and its like call the
/// process's.
cpu_set_t process_mask() {
  const cpu_set_t own = mask_of(0);
  cpu_set_t mask = undo_openmp_pinning(mask_of(getpid()));
  CPU_OR(&mask, &mask, &own);
  return mask;
}

}  // namespace

int available_cores() {
  const cpu_set_t mask = process_mask();
  const int allowed = CPU_COUNT(&mask);
  const double cores = allowed > 0 ? allowed : std::thread::hardware_concurrency();
  // Idle workers spin, so one more than the quota covers would get the whole group throttled.
  return std::max(1, static_cast<int>(std::min(cores, cgroup_limits().cores)));
}

void spread_over_cores(std::span<std::thread> workers) {
  const cpu_set_t own = mask_of(0);
  if (CPU_COUNT(&own) > std::ssize(workers)) return;
  const cpu_set_t mask = process_mask();
  for (std::thread& worker : workers)
    pthread_setaffinity_np(worker.native_handle(), sizeof(mask), &mask);
}

}  // namespace taper
