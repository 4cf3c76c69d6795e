// The debugger's answers that take more than one table.
#pragma once

#include <string>
#include <string_view>

#include "tools/inspect/debugger/view.h"

namespace taper::inspect {

/// The file, and the first `rows` rows of each table.
std::string overview(const Inspection& inspection, const View& view, size_t rows);

std::string node_details(const View& view, Index index);
std::string type_details(const View& view, const Group& type);
std::string module_details(const View& view, const Group& module);

/// The types, modules and nodes that mention `part`, or "".
std::string search_results(const View& view, std::string_view part);

}  // namespace taper::inspect
