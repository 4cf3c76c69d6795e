// The cores that this process may use.
#pragma once

#include <span>
#include <thread>

namespace taper {

/// How many threads can be busy at once: the cores in the process's affinity mask, as far as its
/// CPU quota pays for them in full. At least 1.
int available_cores();

/// New threads inherit their maker's affinity. If that leaves too few cores for it and them, this
/// gives them the process's.
void spread_over_cores(std::span<std::thread> workers);

}  // namespace taper
