#pragma once

#include "tools/inspect/inspection.h"

namespace taper::inspect {

/// A web page that needs no other file.
std::string render_page(const Inspection& inspection);

}  // namespace taper::inspect
