// The cores that this process may use.
#pragma once

namespace taper {

/// The default number of threads: the physical cores in the process's affinity mask, as far as its
/// CPU quota pays for them in full. At least 1.
int available_cores();

}  // namespace taper
