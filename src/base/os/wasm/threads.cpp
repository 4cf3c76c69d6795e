#include "base/os/threads.h"

#include <emscripten/threading.h>

#include <cmath>

namespace taper::os {

/// A browser does not say which cores are SMT siblings.
int allowed_physical_cores() { return emscripten_num_logical_cores(); }

void spread_over_cores(std::span<std::thread> /*workers*/) {}

// Emscripten's `std::atomic::wait` polls, with naps of up to 8 ms.
void sleep_while(std::atomic<uint32_t>& flag) {
  while (flag != 0) emscripten_futex_wait(&flag, 1, INFINITY);
}

void wake_sleeper(std::atomic<uint32_t>& flag) { emscripten_futex_wake(&flag, 1); }

void call_around_forks(void (* /*before*/)(), void (* /*in_parent*/)(),
                       void (* /*in_child*/)()) noexcept {}

int64_t process_id() { return 0; }

}  // namespace taper::os
