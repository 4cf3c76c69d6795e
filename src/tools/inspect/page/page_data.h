#pragma once

#include "tools/inspect/inspection.h"

namespace taper::inspect {

/// The JSON that viewer/src/data.ts describes. It is valid UTF-8 without a `<`, so a script
/// element can hold it whatever the names and source text are.
std::string page_data(const Inspection& inspection);

}  // namespace taper::inspect
