#pragma once

#include "tools/inspect/inspection.h"

namespace taper::inspect {

/// Prints an overview, and obeys the commands on standard input until that ends. `verbose` adds
/// arguments and metadata.
void run_debugger(const Inspection& inspection, bool verbose);

}  // namespace taper::inspect
