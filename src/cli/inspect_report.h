#pragma once

#include "cli/json.h"
#include "tools/inspect/inspection.h"

namespace taper::cli {

Json to_json(const inspect::Inspection& inspection);

}  // namespace taper::cli
