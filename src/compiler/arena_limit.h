#pragma once

#include <string>
#include <vector>

#include "emit/emit.h"

namespace taper {

/// ExecuTorch allocates a method's whole arena as it loads it. This throws if no device has that
/// much memory, and warns if dynamic sizes make it more than most have. Both name the sizes to
/// bound.
void check_arena(const Method& method, const emit::EmittedMethod& emitted,
                 std::vector<std::string>& warnings);

}  // namespace taper
