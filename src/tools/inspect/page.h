#pragma once

#include "tools/inspect/inspection.h"
#include "tools/inspect/json.h"

namespace taper::inspect {

/// The `Inspection` of viewer/src/data.ts. Its strings need not be valid UTF-8.
Json page_json(const Inspection& inspection);

/// A web page that needs no other file.
std::string render_page(const Inspection& inspection);

}  // namespace taper::inspect
