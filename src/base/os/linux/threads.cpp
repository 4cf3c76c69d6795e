#include "base/os/threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <vector>

#include "base/fork.h"
#include "base/os/linux/topology.h"

namespace taper::os {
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

int allowed_physical_cores() {
  const cpu_set_t mask = process_mask();
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  for (int cpu = 0; CPU_COUNT(&mask) == 0 && cpu < get_nprocs(); ++cpu) cpus.push_back(cpu);
  const Topology& topology =
      made_once([] { return Topology("/sys/devices/system/cpu", get_nprocs_conf()); });
  return topology.count_cores(cpus);
}

void spread_over_cores(std::span<std::thread> workers) {
  const cpu_set_t own = mask_of(0);
  if (CPU_COUNT(&own) > std::ssize(workers)) return;
  const cpu_set_t mask = process_mask();
  for (std::thread& worker : workers)
    pthread_setaffinity_np(worker.native_handle(), sizeof(mask), &mask);
}

void sleep_while(std::atomic<uint32_t>& flag) { flag.wait(1); }

void wake_sleeper(std::atomic<uint32_t>& flag) { flag.notify_one(); }

void call_around_forks(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept {
  pthread_atfork(before, in_parent, in_child);
}

int64_t process_id() { return getpid(); }

}  // namespace taper::os
