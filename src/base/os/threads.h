// Cores, affinity, sleeping and forks.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <thread>

namespace taper::os {

/// The physical cores that this process may run on. The SMT siblings of a core count once.
int allowed_physical_cores();

/// New threads inherit their creator's affinity. If that leaves too few cores for it and them, this
/// gives them the process's.
void spread_over_cores(std::span<std::thread> workers);

/// Sleeps for as long as a flag is 1. The thread that makes it 0 then calls `wake_sleeper`.
void sleep_while(std::atomic<uint32_t>& flag);
void wake_sleeper(std::atomic<uint32_t>& flag);

/// Has these functions called around each fork from now on, on a system that can fork.
void call_around_forks(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept;

int64_t process_id();

}  // namespace taper::os
