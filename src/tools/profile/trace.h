#pragma once

#include "base/atomic_file.h"
#include "tools/profile/recording.h"

namespace taper::profile {

/// Writes a timeline in Chrome's Trace Event Format, which Perfetto opens. Each kernel lies within
/// its modules, and those within their call.
void write_trace(const Recording& recording, std::string_view method, AtomicFile& file);

}  // namespace taper::profile
