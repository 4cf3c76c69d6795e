#pragma once

#include "tools/inspect/inspection.h"

namespace taper::inspect {

/// Writes a run named `inspection.run_name` into a log folder, and returns the run's folder.
std::filesystem::path write_tensorboard_run(const Inspection& inspection,
                                            const std::filesystem::path& folder);

}  // namespace taper::inspect
